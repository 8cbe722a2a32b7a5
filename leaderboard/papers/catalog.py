"""The papers, by the names that `bench reproduce` takes."""

from .coavoux import claims as text_claims
from .coavoux import plan as text_plan
from .coavoux import tables as text_tables
from .report import Paper
from .yang import claims as mooc_claims
from .yang import figures as mooc_figures
from .yang import plan as mooc_plan

PAPERS = {
    "mooc": Paper(
        "Yang et al.: Learning Informative and Private Representations via GANs",
        mooc_plan.experiments,
        mooc_claims.claims,
        mooc_figures.tables,
        mooc_figures.figures,
    ),
    "text": Paper(
        "Coavoux et al.: Privacy-preserving Neural Representations of Text",
        text_plan.experiments,
        text_claims.claims,
        text_tables.tables,
    ),
}
