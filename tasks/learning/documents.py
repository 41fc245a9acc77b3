"""A stage's document as sentences."""

from dataclasses import dataclass

from retr.enrich.stage import Document
from retr.text.mending import mend
from retr.text.sentences import Sentence, split_sentences


@dataclass(frozen=True)
class Text:
    """The title is read first, as context. Its words have negative offsets, so that the body's are its own."""

    whole: str
    shift: int
    sentences: list[Sentence]

    @classmethod
    def of(cls, document: Document) -> "Text":
        heading = f"{document.title}\n\n" if document.title else ""
        sentences = list(split_sentences(heading + document.text))
        for sentence in sentences if heading else ():
            sentence.starts = [start - len(heading) for start in sentence.starts]
        return cls(heading + document.text, len(heading), sentences)

    @property
    def words(self) -> list[list[str]]:
        return [sentence.words for sentence in self.sentences]

    def between(self, start: int, end: int) -> str:
        """As a field should hold it: mended, and on one line."""
        return " ".join(mend(self.whole[start + self.shift : end + self.shift]).split())
