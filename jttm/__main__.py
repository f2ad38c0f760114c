import sys

from jttm.study.cli import main

sys.exit(main())
