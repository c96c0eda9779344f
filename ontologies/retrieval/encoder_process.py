"""The process that holds the embedding model. It answers each line of texts with a line of vectors."""

import json
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO

MODEL = "Xenova/all-MiniLM-L6-v2"
WEIGHTS = "onnx/model_quantized.onnx"
FILES = (WEIGHTS, "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


def main(folder: str | None) -> None:
    os.nice(5)
    # Whatever a library prints must not be taken for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        model = _load(folder or _download())
    except Exception as error:  # noqa: BLE001 - the process boundary; the libraries raise anything
        _answer(answers, {"error": " ".join(str(error).split())[:200] or type(error).__name__})
        return
    _answer(answers, {})
    for line in sys.stdin.buffer:
        # One at a time, since a quantised model's output otherwise depends on the rest of the batch.
        vectors: Iterable[Any] = model.embed(json.loads(line), batch_size=1)
        _answer(answers, {"vectors": [vector.astype(float).round(5).tolist() for vector in vectors]})


def _download() -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    paths = [try_to_load_from_cache(MODEL, name) for name in FILES]
    if not all(isinstance(path, str) for path in paths):
        paths = [hf_hub_download(MODEL, name) for name in FILES]
    return os.path.dirname(str(paths[-1]))


def _load(folder: str) -> Any:
    if missing := [name for name in FILES if not os.path.isfile(os.path.join(folder, name))]:
        raise FileNotFoundError(f"{folder} has no {missing[0]}. Check `graph.model_dir`")

    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(
        MODEL,
        pooling=PoolingType.MEAN,
        normalization=True,
        sources=ModelSource(hf=MODEL),
        dim=384,
        model_file=WEIGHTS,
    )
    return TextEmbedding(MODEL, threads=1, specific_model_path=folder)


def _answer(answers: TextIO, answer: object) -> None:
    print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else None)
