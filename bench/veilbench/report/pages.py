from pathlib import Path

import jinja2

from veilbench.report.proof import attack_to_ceiling
from veilbench.report.terminal import metric_name, with_interval

TEMPLATES = Path(__file__).parent / "templates"


def rendered(template: Path, **values: object) -> str:
    """Renders a self-contained page. Every value that goes into it is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "interval": with_interval,
        "metric": metric_name,
        "attack_to_ceiling": attack_to_ceiling,
    }
    return environment.get_template(template.name).render(values)
