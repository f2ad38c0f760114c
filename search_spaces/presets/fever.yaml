# The settings of Chen, Kruengkrai and Yamagishi (2022) on FEVER. It needs a GPU, and the authors' data: fever.zip
# from the VitaminC baselines. Unpack it in the working directory, or give the paths with
# --set data.train=FILE, --set data.validation=FILE and --set data.test=FILE.
name: fever
data:
  train: fever/train.jsonl
  validation: fever/dev.jsonl
  test: fever/test.jsonl
  text: [claim, evidence]
  label: label
  clean: fever
  keep_shared_rows: true    # the published splits, as they are
groups:
  negation: {words: negation, in: claim, rule: paper}    # words end at the space character only
min_group_size: 1
model: {name: google-bert/bert-base-uncased, max_length: 128, head: relu}
training:
  epochs: 2
  batch_size: 32
  learning_rate: 2.0e-5
  optimizer: adamw
  weight_decay: 0
  schedule: linear
  warmup: 0
  max_grad_norm: 1
  precision: fp16
  evaluations_per_epoch: 1
stage1: {optimizer: sgd, momentum: 0.9, max_grad_norm: 0}
methods: [erm, jtt, jtt-m]
search:
  trials: 12
  threshold_scale: paper
  space:                       # the first trial has the authors' values: 2 epochs, upweight 4 (their up=3), df 5
    erm_epochs: {low: 1, high: 3}
    upweight: {low: 2, high: 8, log: true}
    mahalanobis_threshold: {low: 3, high: 8}
resources: {cpus: 1, gpus: 1}
