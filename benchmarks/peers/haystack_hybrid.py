"""Haystack's in-memory hybrid retrieval, timed on the passages and vectors in a folder. Runs in its own environment."""

import json
import os
import sys
import time
from importlib.metadata import version
from pathlib import Path

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

import numpy as np
from haystack import Document
from haystack.components.joiners import DocumentJoiner
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever, InMemoryEmbeddingRetriever
from haystack.document_stores.in_memory import InMemoryDocumentStore

folder = Path(sys.argv[1])
texts = json.loads((folder / "texts.json").read_text())
store = InMemoryDocumentStore()
passages = zip(texts["passages"], np.load(folder / "passages.npy"), strict=True)
store.write_documents(
    [
        Document(id=str(number), content=text, embedding=vector.tolist())
        for number, (text, vector) in enumerate(passages)
    ]
)
keyword, dense = InMemoryBM25Retriever(store, top_k=100), InMemoryEmbeddingRetriever(store, top_k=100)
joiner = DocumentJoiner(join_mode="reciprocal_rank_fusion", top_k=20)

times = []
for query, vector in zip(texts["queries"], np.load(folder / "queries.npy").tolist(), strict=True):
    began, cpu = time.perf_counter(), time.process_time()
    assert joiner.run([keyword.run(query)["documents"], dense.run(vector)["documents"]])["documents"]
    times.append([(time.perf_counter() - began) * 1000, (time.process_time() - cpu) * 1000])
print(json.dumps([version("haystack-ai"), times]))
