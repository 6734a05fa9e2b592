"""lm-eval scores a real model through the server as it does through transformers.

This needs `lm-eval[api]`, torch, transformers, accelerate, and NORMA_EVAL_CHECKPOINT set to a checkpoint's folder.
"""

import json
import os

import pytest

QUESTIONS = [
    ("What is the capital of France?", ["Paris", "Rome", "Lake Geneva"]),
    ("Which animal barks?", ["A dog", "A goldfish", "The sparrow"]),
    ("What do bees make?", ["Honey", "Milk", "Crème brûlée"]),
    ("How many days are in a week?", ["7", "12", "Forty"]),
    ("Which planet is known as the red planet?", ["Mars", "Neptune", "Venus"]),
    ("What is frozen water called?", ["Ice", "Steam", "Sand"]),
    ("What is 17 times 3?", ["51", "41", "54"]),
    ("Which is heaviest?", ["An elephant", "A feather", "A cat 🐈"]),
]


def test_lm_eval_scores_as_transformers_does(norma, serve, tmp_path, monkeypatch):
    checkpoint = os.environ.get("NORMA_EVAL_CHECKPOINT")
    if not checkpoint:
        pytest.skip("NORMA_EVAL_CHECKPOINT is not set")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path))
    import lm_eval

    rows = [json.dumps({"question": question, "choices": choices}) for question, choices in QUESTIONS]
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    task = {
        "task": "quiz",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "rows.jsonl")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "Question: {{question}}\nAnswer:",
        "doc_to_choice": "choices",
        "doc_to_target": 0,
        "metric_list": [{"metric": "acc"}],
    }

    def evaluate(kind, **arguments):
        results = lm_eval.simple_evaluate(
            model=kind, model_args=arguments, tasks=[dict(task)], batch_size=8, device="cpu", bootstrap_iters=0
        )
        scores = [score for sample in results["samples"]["quiz"] for score in sample["filtered_resps"]]
        return results["results"]["quiz"]["acc,none"], *zip(*scores, strict=True)

    norma("convert", checkpoint, "--outtype", "f32", "--outfile", tmp_path / "model.gguf")
    server = serve(tmp_path / "model.gguf", "-ctk", "f32", "-ctv", "f32")
    accuracy, scores, greedy = evaluate("local-completions", base_url=f"{server.url}/v1/completions", model="any")
    expected_accuracy, expected_scores, expected_greedy = evaluate("hf", pretrained=checkpoint, dtype="float32")
    largest = max(abs(ours - theirs) for ours, theirs in zip(scores, expected_scores, strict=True))
    print(f"accuracy {accuracy}, {sum(greedy)} greedy of {len(greedy)}, largest difference {largest:.1e}")
    assert (accuracy, greedy) == (expected_accuracy, expected_greedy) and largest < 1e-3
