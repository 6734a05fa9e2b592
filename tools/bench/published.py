"""The shapes of published models."""

from tools.fixtures.families.deepseek import SIGMOID, LatentSizes, deepseek, indexed
from tools.fixtures.families.gemma import gemma3
from tools.fixtures.families.gpt_oss import gpt_oss
from tools.fixtures.families.llama import llama
from tools.fixtures.families.olmo import olmo, olmoe
from tools.fixtures.families.qwen import qwen3
from tools.fixtures.families.qwen35 import DeltaSizes, qwen35
from tools.model import Model, Sizes

V3 = LatentSizes(64, 128, 1536, 512, expert_width=2048, shared_experts=1, indexer_size=128, indexer_heads=64)


def deepseek_v3(architecture: str, layers: int) -> Model:
    """Only layers of experts, with 16 in place of 256."""
    sizes = Sizes(layers, 7168, 128, 1, 192, 18432, 8192, 163840, experts=16, experts_used=8)
    model = deepseek(architecture, sizes, latent=V3, dense_layers=0)
    return model.key("expert_gating_func", SIGMOID).key("expert_weights_scale", 2.5)


# fmt: off
PUBLISHED = {
    #                           layers width heads  KV  head   FFN  vocabulary context
    "smollm2-135m": llama(Sizes(30,    576,   9,    3,   64,  1536,  49152,   8192)).tied(),
    "qwen3-0.6b":   qwen3(Sizes(28,   1024,  16,    8,  128,  3072, 151936,  40960)).tied(),
    "gemma-3-1b":  gemma3(Sizes(26,   1152,   4,    1,  256,  6912, 262144,  32768))
                    .key("attention.sliding_window", 512),
    "olmo-1b":       olmo(Sizes(16,   2048,  16,   16,  128,  8192,  50304,   2048)).tied(),
    "llama-3.2-1b": llama(Sizes(16,   2048,  32,    8,   64,  8192, 128256, 131072)).tied().rope_factors("rope_freqs"),
    "llama-2-7b":   llama(Sizes(32,   4096,  32,   32,  128, 11008,  32000,   4096)),
    "olmoe-1b-7b":  olmoe(Sizes(16,   2048,  16,   16,  128,  1024,  50304,   4096, experts=64, experts_used=8)),
    "qwen3.5-0.8b": qwen35([True, True, True, False] * 6,
                           Sizes(24,  1024,   8,    2,  256,  3584, 248320, 262144),
                           DeltaSizes(key_heads=16, value_heads=16, head_size=128), (11, 11, 10, 0)).tied(),

    # A few layers of each large model, and a small vocabulary so that the head does not outweigh them.
    "qwen3-30b-a3b-cut": qwen3(Sizes(6, 2048, 32, 4, 128, 768, 8192, 40960, experts=128, experts_used=8), "qwen3moe")
                         .key("expert_feed_forward_length", 768),
    "gpt-oss-20b-cut": gpt_oss(Sizes(6, 2880, 64, 8, 64, 2880, 8192, 131072, experts=32, experts_used=4))
                       .key("attention.sliding_window", 128),
    "deepseek-v3-cut": deepseek_v3("deepseek2", 6),
    "deepseek-v3.2-cut": indexed(deepseek_v3("deepseek32", 2), [0, 1], latent=V3).key("attention.indexer.top_k", 2048),
}
# fmt: on
