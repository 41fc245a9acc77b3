import re

import retr


class Prices:
    name = "prices"
    version = "1"

    @property
    def fields(self):
        return {"prices": ["float"]}

    def annotate(self, documents):
        for document in documents:
            found = list(re.finditer(r"£(\d+(?:\.\d\d)?)", document.text))
            yield retr.Annotation(
                fields={"prices": [float(price[1]) for price in found]},
                spans=[retr.Span(*price.span(), label="price") for price in found],
                additions=[retr.Addition(*price.span(), "price in pounds") for price in found],
            )
