#!/usr/bin/env python
"""Stands in for sam: the test does the work, and answers with an error or with nothing."""

import os
import sys
from urllib.request import urlopen

error = urlopen(os.environ["AWS_ENDPOINT_URL"] + "/sam", "\n".join(sys.argv[1:]).encode()).read()
sys.exit(error.decode() or 0)
