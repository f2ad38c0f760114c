# kubectl apply -f kuberay.yaml, with KubeRay 1.6 or later
# IMAGE is built from the Dockerfile beside this file, and holds the study file and its data.
# The secret holds AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: jttm
spec:
  entrypoint: jttm run /study/study.yaml --out s3://BUCKET/studies/mine --set resources.gpus=1
  backoffLimit: 3 # after a failure, such as a lost head, a new cluster resumes the study
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0" # that of the image
    authOptions: {mode: token} # Ray's head does not start without a token, which KubeRay then creates
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"} # the driver runs here, and no trial does
      template:
        spec:
          containers:
            - name: head
              image: IMAGE
              envFrom: [{secretRef: {name: s3}}]
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: IMAGE
                envFrom: [{secretRef: {name: s3}}]
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
