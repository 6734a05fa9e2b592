"""Has transformers lay out a checkpoint, and compute its logits."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.numpy import load_file
from transformers.integrations import bitnet

from tools.checkpoints.cases import Case
from tools.checkpoints.golden import TOKENS, Golden

torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
torch.compiler.set_stance("force_eager")

# BitNet's layers also round their inputs to 8 bits. That is an engine's own choice, as it is for any quantized weights.
bitnet.ActQuant.apply = lambda inputs: inputs
bitnet.BitLinear.activation_quant = lambda _, inputs: (inputs, 1.0)


def packed(shapes: dict[str, list[int]]) -> dict[str, list[int]]:
    """With each projection as ternary codes, four rows in one, and a scale."""
    matrices = {name: shape for name, shape in shapes.items() if name.endswith("_proj.weight")}
    scales = {f"{name}_scale": [1] for name in matrices}
    return shapes | scales | {name: [rows // 4, columns] for name, (rows, columns) in matrices.items()}


def record(case: Case) -> Golden:
    # Of some models, transformers has only the configuration, and runs them as another class.
    is_borrowed = not hasattr(transformers, case.model_class)
    model_class = getattr(transformers, "AutoModelForCausalLM" if is_borrowed else case.model_class)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        settings = json.loads(json.dumps(case.settings))
        quantization = settings.pop("quantization_config", {})
        if is_borrowed:
            config_class = transformers.AutoConfig
            model = model_class.from_config(config_class.for_model(**settings))
        else:
            config_class = getattr(transformers, case.config_class) if case.config_class else model_class.config_class
            model = model_class(config_class(**settings))
        model.save_pretrained(folder, save_original_format=case.as_published)
        saved = load_file(folder / "model.safetensors")
        shapes = {name: list(values.shape) for name, values in sorted(saved.items())}
        # MiniMax saves tables that follow from its configuration.
        tables = [name for name in shapes if name.endswith(("_decay", ".slope_rate"))]
        shapes = {name: shape for name, shape in shapes.items() if name not in tables}
        offsets = [name for name in shapes if name.endswith("norm.weight") and not saved[name].any()]
        config = json.loads((folder / "config.json").read_text()) | {"architectures": [case.model_class]}
        if case.verbatim:
            config = {"architectures": config["architectures"], "model_type": config["model_type"], **case.settings}

        if quantization.get("quantization_mode") == "offline":
            shapes = packed(shapes)

        integers = {name: saved[name].tolist() for name in shapes if name in saved and saved[name].dtype == np.int64}
        golden = Golden(config, shapes, offsets, np.empty(0, np.float32), case.zeroed, integers)
        golden.write_checkpoint(folder)
        # Qwen2.5-Omni's own loader wants a file of voices, and gives no report.
        loader: Any = super(model_class, model_class) if "thinker_config" in config else model_class
        model, report = loader.from_pretrained(
            folder,
            config=config_class.from_pretrained(folder),
            dtype=torch.float32,
            attn_implementation="eager",
            output_loading_info=True,
        )
        report["missing_keys"] = set(report["missing_keys"]) - set(tables)
        if any(report.values()):
            raise ValueError(f"transformers did not load what it saved: {report}")
        tokens = torch.tensor([TOKENS])
        all_prompt = {"token_type_ids": torch.ones_like(tokens)} if config.get("prefix_lm") else {}
        with torch.no_grad():
            golden.logits = getattr(model, "thinker", model)(tokens, use_cache=False, **all_prompt).logits[0].numpy()
    return golden
