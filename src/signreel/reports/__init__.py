"""Write the report.html of a set or a training run, the page of `segment`, and the table of a run's predictions.

The pages come from the Jinja templates in this folder. Those escape whatever they are given, since ids and labels come
from untrusted files.
"""

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
TEMPLATES.filters["number"] = "{:,.0f}".format
