import sys

from steadysight.cli.main import main

sys.exit(main())
