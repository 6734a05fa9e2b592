"""Runs a tiny checkpoint as its publisher would: through transformers' processor and model."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import load_file
from torchvision.transforms.v2 import functional

from tools.towers.cases import Case, TowerGolden

torch.set_num_threads(1)
torch.set_grad_enabled(False)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

IMAGE_PROCESSORS = {"Qwen3VL": "Qwen2VL", "Qwen2_5_VL": "Qwen2VL"}
VIDEO_PROCESSORS = {"Qwen2_5_VL": "Qwen2VL"}


def resize_with_pillow(images: torch.Tensor, size: list[int], interpolation: Any, **_: object) -> torch.Tensor:
    """Some processors exist only for torchvision, whose bytes are within one or two of Pillow's."""
    method = Image.Resampling[getattr(interpolation, "name", None) or Image.Resampling(interpolation).name]
    each = images.reshape(-1, *images.shape[-3:]).permute(0, 2, 3, 1).numpy()
    resized = np.stack([np.asarray(Image.fromarray(one).resize((size[1], size[0]), method)) for one in each])
    return torch.from_numpy(resized).permute(0, 3, 1, 2).reshape(*images.shape[:-2], *size).contiguous()


functional.resize = resize_with_pillow


def model_class(case: Case) -> Any:
    return getattr(transformers, f"{case.family}ForConditionalGeneration")


def laid_out(case: Case, folder: Path) -> TowerGolden:
    """The checkpoint's settings and shapes, with no logits yet."""
    kind = model_class(case)
    kind(kind.config_class(**json.loads(json.dumps(case.settings)))).save_pretrained(folder)
    saved = load_file(folder / "model.safetensors")
    offsets = [name for name in sorted(saved) if name.endswith("norm.weight") and not saved[name].any()]
    shapes = {name: list(values.shape) for name, values in sorted(saved.items())}
    return TowerGolden(json.loads((folder / "config.json").read_text()), shapes, offsets, np.empty(0, np.float32))


def processor_of(case: Case, folder: Path) -> Any:
    is_gemma3 = case.family == "Gemma3"
    marks = (
        ("<start_of_image>", "<image_soft_token>", "<end_of_image>")
        if is_gemma3
        else ("<|image>", "<|image|>", "<image|>")
    )
    names = dict(zip(("boi_token", "image_token", "eoi_token"), marks, strict=True)) if "Gemma" in case.family else {}
    if "Gemma4" in case.family:  # Its processor insists on marks for sound, for which any others do.
        names |= {"boa_token": "[IMG]", "audio_token": "[IMG_BREAK]", "eoa_token": "[IMG_END]"}
    parts = {"tokenizer": transformers.TokenizersBackend.from_pretrained(folder, extra_special_tokens=names)}
    images = f"{IMAGE_PROCESSORS.get(case.processor, case.processor)}ImageProcessor"
    parts["image_processor"] = getattr(transformers, images + "Pil" * hasattr(transformers, f"{images}Pil"))(
        **case.image_settings
    )
    if videos := getattr(transformers, f"{VIDEO_PROCESSORS.get(case.processor, case.processor)}VideoProcessor", None):
        parts["video_processor"] = videos()
    if "Gemma4" in case.family:
        parts["feature_extractor"] = getattr(transformers, f"{case.family}AudioFeatureExtractor")()
    return getattr(transformers, f"{case.processor}Processor")(
        **parts, **case.processor_settings, chat_template=case.template
    )


class Publisher:
    def __init__(self, case: Case, folder: Path) -> None:
        self.processor = processor_of(case, folder)
        self.model, report = model_class(case).from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
        )
        if any(report.values()):
            raise ValueError(f"transformers did not load what it saved: {report}")

    def logits(self, messages: list[dict[str, Any]]) -> NDArray[np.float32]:
        inputs = self.processor.apply_chat_template(messages, tokenize=True, return_dict=True, return_tensors="pt")
        if self.model.config.model_type == "gemma4_unified":
            # Its forward() lets an image see itself in every layer, but its generate() only in the local ones.
            sizes = torch.empty(*inputs["input_ids"].shape, 0)
            inputs["attention_mask"] = self.model.create_masks_for_generate(
                self.model.config, sizes, None, None, None, inputs["mm_token_type_ids"]
            )
        return np.asarray(self.model(**inputs, use_cache=False).logits[0])

    def rows(self, image: Image.Image) -> NDArray[np.float32]:
        """The tower's output, with any rows for deepstack at the end of each."""
        inner, found = self.model.model, []
        features = inner.get_image_features

        def noting(*arguments: Any, **options: Any) -> Any:
            found.append(features(*arguments, **options))
            return found[-1]

        inner.get_image_features = noting
        last_norm = getattr(inner, "perception_emb_norm", None)  # GGUF files leave that of Muse to the decoder.
        if last_norm:
            inner.perception_emb_norm = torch.nn.Identity()
        self.logits([{"role": "user", "content": [{"type": "image", "image": image}]}])
        del inner.get_image_features
        if last_norm:
            inner.perception_emb_norm = last_norm
        parts = [found[0].pooler_output, *(found[0].get("deepstack_features") or [])]
        return np.hstack([(part[0] if isinstance(part, tuple | list) else part).flatten(0, -2) for part in parts])
