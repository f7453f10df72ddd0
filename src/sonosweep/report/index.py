"""The page that links the reports of a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, StrictUndefined

from sonosweep.core.uncertainty import Z_95

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>sonosweep batch</title>
<style>
  body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; margin: 1.5rem; }
  h1 { font-size: 1.35rem; }
  table { border-collapse: collapse; }
  th { color: #566070; font-weight: normal; text-align: left; }
  th, td { padding: .3rem .8rem; border-bottom: 1px solid #dde2e8; vertical-align: top; }
  .number { text-align: right; white-space: nowrap; }
  .good { background: #edf7f1; }
  .caution { background: #fdf6e5; }
  .poor, .failed { background: #fcecea; }
</style>
</head>
<body>
<h1>{{ headline }}</h1>
<p>The figures are also in <a href="summary.csv">summary.csv</a>.</p>
<table>
<tr><th>Sweep<th>Verdict<th class="number">Frames used<th class="number">Length (mm, 95%)
<th class="number">Scanned (mL)<th>Direction<th>Notes
{% for row in rows %}
<tr class="{{ row.verdict or "failed" }}">
{% if row.report %}
<td><a href="./{{ row.report | urlencode }}">{{ row.name }}</a>
<td>{{ row.verdict }}
<td class="number">{{ row.frames_used }} of {{ row.frames }}
<td class="number">{{ "%.1f" % row.length_mm }}
{% if row.length_sd_mm is not none %} &plusmn; {{ "%.1f" % (Z_95 * row.length_sd_mm) }}{% endif %}
<td class="number">{{ "%.1f" % row.scanned_ml }}
<td>{{ "known" if row.mirror_settled else "may be mirrored" }}
<td>{{ row.message }}
{% else %}
<td>{{ row.name }}<td>failed<td colspan="5">{{ row.message }}
{% endif %}
{% endfor %}
</table>
<p>Research software, not a medical device.</p>
</body>
</html>
"""


def index_html(headline: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """The page for the rows of summary.csv."""
    templates = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return templates.from_string(_PAGE).render(headline=headline, rows=rows, Z_95=Z_95)
