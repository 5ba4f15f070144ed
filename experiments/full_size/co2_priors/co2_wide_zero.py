"""The model of co2_wide.py with a prior mean of 0 ppm, which is what Lalchand's code samples."""

from dataclasses import replace
from pathlib import Path

import gpzoo as gz

model = replace(gz.zoo.model(Path(__file__).with_name("co2_wide.py")), mean=0.0)
