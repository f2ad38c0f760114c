import sys

from jttm.study.terminal.cli import main

sys.exit(main())
