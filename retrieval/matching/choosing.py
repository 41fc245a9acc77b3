"""The models that a comparison of tables uses."""

from retr.errors import ModelError
from retr.matching.judges import Judge, ModelName
from retr.matching.matcher import Matcher
from retr.matching.options import Options
from retr.models.source import ModelRef, pin


def judges(
    options: Options, matcher: Matcher | None, texts: list[str], own: Judge | None
) -> tuple[Judge, Judge | None]:
    """The encoder, which is an index's `own` where there is one, and the cross-encoder if one is asked for."""
    if matcher:
        judge = own or _repinned(options.model, matcher.model)
        reranker = _repinned(options.reranker, matcher.reranker) if matcher.reranker else None
        for given, fitted in ((judge, matcher.model), (reranker, matcher.reranker)):
            if given and fitted and not given.model.is_same_model(fitted):
                raise ModelError(
                    f"The matcher was fitted with {fitted.name} as it was then, and {given.model.name} differs from "
                    "that. Fit it again with --labels."
                )
        if reranker or options.reranker is None:
            return judge, reranker
        raise ModelError("The matcher was fitted without a re-ranker. Fit it again with --labels and --reranker.")
    judge = own or Judge.choose(options.model, texts)
    reranker = None if options.reranker is None else Judge(pin(options.reranker))
    if reranker and not reranker.is_cross_encoder:
        raise ModelError(f"{options.reranker} is not a cross-encoder. Give an encoder as --model.")
    return judge, reranker


def _repinned(asked: ModelName | Judge | None, fitted: ModelRef) -> Judge:
    """A folder may have been written again since the fit."""
    return asked if isinstance(asked, Judge) else Judge(pin(fitted.name if asked is None else asked, fitted))
