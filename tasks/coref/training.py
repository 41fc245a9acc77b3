"""Trains a coreference model."""

import os
from collections import Counter
from collections.abc import Sequence

from retr.arguments import require_positive
from retr.progress import Progress, no_progress
from retr.tasks.coref.data import Document
from retr.tasks.coref.genders import learn_genders
from retr.tasks.coref.reading import read_documents
from retr.tasks.learning.batches import hold_out
from retr.tasks.learning.files import Files, each_file
from retr.tasks.learning.folder import Trained, prepare_output, publishing
from retr.tasks.learning.languages import default_base, language_of
from retr.tasks.learning.schedule import Schedule

SCHEDULE = Schedule(epochs=20, batch_words=2000, head_rate=6e-4, encoder_rate=5e-4)

_COMMON_IN = 0.01  # Of the documents.


def train(
    files: Files,
    output: str | os.PathLike[str],
    *,
    dev: Files = (),
    base: str | os.PathLike[str] | None = None,
    layers: int | None = None,
    rank: int = 32,
    max_width: int = 40,
    speakers: bool = True,
    genres: bool = False,
    refine: bool = False,
    schedule: Schedule = SCHEDULE,
    language: str | None = None,
    device: str | None = None,
    encoding: str | None = None,
    progress: Progress = no_progress,
) -> Trained:
    """Train an adapter and a span-ranking head over `base`. Called again after a stop, it resumes.

    The dev score is the mean over the `dev` files; without any, a tenth of the documents is held out.
    """
    for name, value in (("layers", layers), ("rank", rank), ("max_width", max_width)):
        require_positive(name, value)
    documents = [document for file in each_file(files) for document in read_documents(file, encoding)]
    dev_sets = [read_documents(file, encoding) for file in each_file(dev)]
    if not dev_sets:
        documents, held = hold_out(documents, "document")
        kinds = ([each for each in held if bool(each.question) == is_question] for is_question in (False, True))
        dev_sets = list(filter(None, kinds))
    language = language_of([document.words[:100] for document in documents], language)
    config = {
        "language": language,
        "max_width": max_width,
        "rank": rank,
        "refine": refine,
        "speakers": speakers and any(len(set(document.speakers)) > 1 for document in documents),
        "genres": sorted({document.genre for document in documents if genres and document.genre}),
        "conventions": sorted({document.singletons for document in documents}),
        "common_mentions": _common_mentions(documents) if language != "en" else [],
        "genders": learn_genders(documents) if language == "en" else {},
    }
    folder = prepare_output(output)

    import torch

    from retr.tasks.coref.course import CorefCourse
    from retr.tasks.learning.adapter import AdaptedEncoder
    from retr.tasks.learning.loop import choose_device, fit

    place = choose_device(device)
    torch.manual_seed(schedule.seed)
    encoder = AdaptedEncoder(base or default_base(language), layers=layers, rank=rank)
    course = CorefCourse(encoder, config, documents, dev_sets, schedule.batch_words)
    course.network.to(place)
    score = fit(course, schedule, folder, progress)
    with publishing(folder, "coref", config) as draft:
        config |= {"base": encoder.save(draft), "dev_score": round(score, 4)}
        course.save(draft)
    return Trained(folder, score)


def _common_mentions(documents: Sequence[Document]) -> list[str]:
    """The mentions that many documents use, such as pronouns, and which therefore name nothing in particular."""
    counts: Counter[str] = Counter()
    for document in documents:
        words = document.words
        counts.update({" ".join(words[a : b + 1]).lower() for cluster in document.clusters for a, b in cluster})
    return sorted(text for text, count in counts.items() if count >= max(3, _COMMON_IN * len(documents)))
