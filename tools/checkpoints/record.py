"""Has transformers lay out a checkpoint, and compute its logits."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import transformers
from safetensors.numpy import load_file

from tools.checkpoints.cases import Case
from tools.checkpoints.golden import TOKENS, Golden

torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def record(case: Case) -> Golden:
    model_class = getattr(transformers, case.model_class)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        model = model_class(model_class.config_class(**json.loads(json.dumps(case.settings))))
        model.save_pretrained(folder, save_original_format=case.as_published)
        saved = load_file(folder / "model.safetensors")
        shapes = {name: list(values.shape) for name, values in sorted(saved.items())}
        offsets = [name for name in shapes if name.endswith("norm.weight") and not saved[name].any()]
        config = json.loads((folder / "config.json").read_text())
        if case.verbatim:
            config = {"architectures": config["architectures"], "model_type": config["model_type"], **case.settings}

        golden = Golden(config, shapes, offsets, np.empty(0, np.float32))
        golden.write_checkpoint(folder)
        model, report = model_class.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
        )
        if any(report.values()):
            raise ValueError(f"transformers did not load what it saved: {report}")
        with torch.no_grad():
            golden.logits = model(torch.tensor([TOKENS]), use_cache=False).logits[0].numpy()
    return golden
