import pytest
from langchain_core.documents import Document
from langchain_tests.integration_tests import VectorStoreIntegrationTests

from retr.langchain import RetrReranker, RetrVectorStore
from support import RERANKER, ids


@pytest.fixture
def store(tmp_path, words):
    return RetrVectorStore(tmp_path / "index", model=words, reranker="none", language="en")


class TestStandardSuite(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, store):
        return store


def test_filters_name_the_keys_of_metadata(store):
    metadatas = [{"id": 7, "page": 1}, {"id": 8, "page": 2, "text": "own"}]
    store.add_texts(["river stone", "river bread"], metadatas, ids=["a", "b"])
    retriever = store.as_retriever(search_kwargs={"filter": {"$or": [{"page": {"$gt": 1}}, {"id": 9}]}})
    assert retriever.invoke("stone") == [Document("river bread", id="b", metadata=metadatas[1])]
    store.delete(filter={"source": "new.txt"})
    store.delete(filter={"ID": 7})
    assert ids(store.get_by_ids(["a", "b"])) == ["b"]


def test_any_index_is_a_store(examples):
    store, query = RetrVectorStore(examples.path), "my bread is flat"
    assert ids(store.similarity_search(query, filter={"topic": "kitchen"})) == ids(
        examples.search(query, 4, where="topic = 'kitchen'")
    )
    scored = store.similarity_search_with_relevance_scores(query, 2)
    assert [score for _, score in scored] == [hit.relevance for hit in examples.search(query, 2)]
    assert scored[0][0] == store.get_by_ids([scored[0][0].id])[0]


def test_the_reranker_keeps_the_best():
    documents = [Document("Sydney has a harbour."), Document("Canberra is Australia's capital.", metadata={"page": 2})]
    [best] = RetrReranker(model=RERANKER, top_n=1).compress_documents(documents, "What is the capital of Australia?")
    assert best.metadata == {"page": 2, "relevance_score": pytest.approx(1, abs=0.05)}
    assert documents[1].metadata == {"page": 2}
