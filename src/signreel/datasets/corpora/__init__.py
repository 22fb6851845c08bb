"""Each published corpus has one module here, which builds on the general readers of tables and annotations."""

from signreel.datasets.corpora.asl_citizen import ASL_CITIZEN
from signreel.datasets.corpora.autsl import AUTSL
from signreel.datasets.corpora.bobsl import BOBSL
from signreel.datasets.corpora.chicago import CHICAGO, CHICAGO_PLUS, source_video_of
from signreel.datasets.corpora.csl_daily import CSL_DAILY
from signreel.datasets.corpora.dgs import DGS
from signreel.datasets.corpora.how2sign import HOW2SIGN
from signreel.datasets.corpora.kaggle import KAGGLE_FINGERSPELLING, KAGGLE_SIGNS
from signreel.datasets.corpora.ms_asl import MS_ASL
from signreel.datasets.corpora.openasl import OPENASL
from signreel.datasets.corpora.phoenix import PHOENIX, PHOENIX_T
from signreel.datasets.corpora.pose_export import POSE_EXPORT
from signreel.datasets.corpora.sem_lex import SEM_LEX
from signreel.datasets.corpora.slovo import SLOVO
from signreel.datasets.corpora.wlasl import WLASL
from signreel.datasets.record import Corpus

LAYOUTS = {
    layout.name: layout
    for layout in (
        ASL_CITIZEN,
        AUTSL,
        BOBSL,
        CHICAGO,
        CHICAGO_PLUS,
        CSL_DAILY,
        DGS,
        HOW2SIGN,
        KAGGLE_FINGERSPELLING,
        KAGGLE_SIGNS,
        MS_ASL,
        OPENASL,
        PHOENIX,
        PHOENIX_T,
        POSE_EXPORT,
        SEM_LEX,
        SLOVO,
        WLASL,
    )
}


def source_video(corpus: Corpus, clip_id: str) -> str | None:
    """Return the name of the video that a clip was cut from, or None if its id does not tell.

    If the clips come from a set, their ids are read by the rule of the corpus that the set was first made from. A
    corpus with no rule of its own gets ChicagoFSWild's rule, as in the released program of Shi et al. (2019).
    """
    layout = LAYOUTS.get(corpus.first_layout or corpus.layout)
    if layout and layout.source_video:
        return layout.source_video(clip_id)
    return source_video_of(clip_id)
