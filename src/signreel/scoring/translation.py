"""Score translations into a spoken language with sacreBLEU, whose signature says how a score was made."""

import re
from collections.abc import Sequence
from typing import Any

from signreel.errors import UsageError
from signreel.wording import counted

_HAN = re.compile("[\u3400-\u9fff]")
_KANA = re.compile("[\u3040-\u30ff]")
_OTHER_UNSPACED = re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]")  # Thai, Lao, Tibetan, Burmese and Khmer
_LEAST_UNSPACED_SHARE = 0.25  # of the letters; it is under a half, since a Latin word has many letters to Chinese's two
_LEAST_KANA_SHARE = 0.1  # Chinese may quote a Japanese name, whereas about half of Japanese text is kana


def _tokenizer_for(references: Sequence[str]) -> str:
    """Return the name of the tokenizer that suits the script of `references`.

    sacreBLEU's usual one cuts at spaces, so it would take a whole Chinese or Japanese sentence for one word.
    """
    letters = "".join(filter(str.isalpha, "".join(references)))
    han, kana, others = (len(script.findall(letters)) for script in (_HAN, _KANA, _OTHER_UNSPACED))
    unspaced = han + kana + others
    if unspaced <= _LEAST_UNSPACED_SHARE * len(letters):
        return "13a"
    if han > others and kana < _LEAST_KANA_SHARE * unspaced:
        return "zh"
    return "char"  # sacreBLEU's tokenizers for these languages need a dictionary or a download


def score_translations(
    metric_name: str, references: Sequence[str], hypotheses: Sequence[str], tokenizer: str | None
) -> tuple[dict[str, Any], str]:
    """Return the figures of `bleu` or `chrf` over all the sentences, and the same as text for people.

    If BLEU is given no `tokenizer`, the references' script chooses one.
    """
    from sacrebleu.metrics import BLEU, CHRF  # only these two metrics need it, and it is slow to import

    if not any(reference.strip() for reference in references):
        raise UsageError("the references are all empty, so there is nothing to score")
    figures: dict[str, Any]
    metric: BLEU | CHRF
    if metric_name == "bleu":
        # `force` changes no score. It silences advice about a parameter that signreel's users cannot pass.
        metric = BLEU(tokenize=tokenizer or _tokenizer_for(references), force=True)
        result = metric.corpus_score(hypotheses, [references])
        figures = {"bleu": result.score, "precisions": result.precisions, "brevity_penalty": result.bp}
        precisions = "/".join(f"{precision:.1f}" for precision in result.precisions)
        summary = f"BLEU {result.score:.2f}: precisions {precisions}, brevity penalty {result.bp:.3f}"
    else:
        metric = CHRF()
        figures = {"chrf": metric.corpus_score(hypotheses, [references]).score}
        summary = f"chrF {figures['chrf']:.2f}"

    signature = str(metric.get_signature())
    figures |= {"signature": signature, "clips": len(references)}
    return figures, f"{summary}, in {counted(len(references), 'clip')}\nsignature: {signature}"
