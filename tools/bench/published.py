"""The shapes of published models."""

from tools.fixtures.families.deepseek import SIGMOID, LatentSizes, deepseek, indexed
from tools.fixtures.families.encoders import post_norm, typed
from tools.fixtures.families.gemma import gemma3
from tools.fixtures.families.gpt_oss import gpt_oss
from tools.fixtures.families.lfm import lfm
from tools.fixtures.families.llama import llama
from tools.fixtures.families.mamba import hybrid, mamba2_mixer
from tools.fixtures.families.olmo import olmo, olmoe
from tools.fixtures.families.qwen import qwen3
from tools.fixtures.families.qwen35 import DeltaSizes, qwen35
from tools.fixtures.families.sparse_hybrids import Qwen4Sizes, qwen4exp
from tools.model import Model, Sizes, Tensor

V3 = LatentSizes(64, 128, 1536, 512, expert_width=2048, shared_experts=1, indexer_size=128, indexer_heads=64)


def deepseek_v3(architecture: str, layers: int) -> Model:
    """Only layers of experts, with 16 in place of 256."""
    sizes = Sizes(layers, 7168, 128, 1, 192, 18432, 8192, 163840, experts=16, experts_used=8)
    model = deepseek(architecture, sizes, latent=V3, dense_layers=0)
    return model.key("expert_gating_func", SIGMOID).key("expert_weights_scale", 2.5)


def qwen36_moe(layers: int) -> Model:
    sizes = Sizes(layers, 2048, 16, 2, 256, 512, 6208 * layers, 262144, experts=256, experts_used=8)
    model = qwen35([True, True, True, False] * (layers // 4), sizes, DeltaSizes(16, 32, 128), (11, 11, 10, 0))
    model.architecture = "qwen35moe"
    model.key("expert_feed_forward_length", 512).key("expert_shared_feed_forward_length", 512)
    return model.shared_expert(512).matrix("blk.*.ffn_gate_inp_shexp", sizes.width).key("full_attention_interval", 4)


def qwen38_flash(layers: int) -> Model:
    """Its n-gram table has a thousandth of the rows."""
    sizes = Sizes(layers, 2560, 24, 2, 256, 640, 5184 * layers, 262144, experts=512, experts_used=10)
    own = Qwen4Sizes(4, 4, 4, 320, 640, (11, 11, 10, 0), DeltaSizes(16, 48, 128), 4, 128, (20011,) * 16)
    return qwen4exp(own, sizes).key("attention.indexer.top_k", 2048)


def nemotron_3_nano(pattern: str) -> Model:
    width, experts, expert_width, shared_width = 2688, 128, 1856, 3712
    sizes = Sizes(len(pattern), width, 32, 2, 128, expert_width, 2560 * len(pattern), 262144)
    model, attending, _ = hybrid("nemotron_h_moe", [kind == "*" for kind in pattern], sizes)
    mixers, ffn = (model.layers(i for i, kind in enumerate(pattern) if kind == wanted) for wanted in "ME")
    attending.attention()
    mamba2_mixer(mixers, inner=4096, heads=64, groups=8, state=128)
    ffn.key("feed_forward_length", [expert_width * (kind == "E") for kind in pattern])
    ffn.key("expert_count", experts).key("expert_used_count", 6).key("expert_weights_norm", True)
    ffn.key("expert_feed_forward_length", expert_width).key("expert_shared_feed_forward_length", shared_width)
    ffn.matrix("blk.*.ffn_gate_inp", experts, width).tensor("blk.*.exp_probs_b.bias", Tensor((experts,), 0.0, 0.01))
    ffn.matrix("blk.*.ffn_up_exps", experts, expert_width, width).matrix("blk.*.ffn_up_shexp", shared_width, width)
    ffn.matrix("blk.*.ffn_down_exps", experts, width, expert_width).matrix("blk.*.ffn_down_shexp", width, shared_width)
    return model.key("attention.layer_norm_epsilon", 1e-5).norms("output_norm").head()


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
    "lfm2-1.2b":      lfm("lfm2", [layer in (2, 5, 8, 10, 12, 14) for layer in range(16)], 3,
                          Sizes(16,   2048,  32,    8,   64,  8192,  65536, 128000))
                      .norms("token_embd_norm").gated_ffn(),
    "tinyllama":    llama(Sizes(22,   2048,  32,    4,   64,  5632,  32000,   2048)),
    "smollm2-360m": llama(Sizes(32,    960,  15,    5,   64,  2560,  49152,   8192)).tied(),
    "smollm2-1.7b": llama(Sizes(24,   2048,  32,   32,   64,  8192,  49152,   8192)).tied(),
    "falcon3-1b":   llama(Sizes(18,   2048,   8,    4,  256,  8192, 131072,   4096)),
    "minicpm-1b":   llama(Sizes(52,   1536,  24,    8,   64,  3840,  73440,   4096)).tied(),
    "qwen3-1.7b":   qwen3(Sizes(28,   2048,  16,    8,  128,  6144, 151936,  40960)).tied(),
    "nomic-embed-text": typed(post_norm("nomic-bert",
                          Sizes(12,    768,  12,   12,   64,  3072,  30522,   2048))).rope().fused_qkv().gated_ffn()
                        .key("pooling_type", 1),

    # A few layers of each large model, and a small vocabulary so that the head does not outweigh them.
    "qwen3-0.6b-cut":    qwen3(Sizes(2, 1024, 16, 8, 128, 3072, 10880, 40960)).tied(),
    "qwen3-4b-cut":      qwen3(Sizes(6, 2560, 32, 8, 128, 9728, 25344, 40960)).tied(),
    "llama-3.2-3b-cut":  llama(Sizes(6, 3072, 24, 8, 128, 8192, 27648, 131072)).tied(),
    "danube3-4b-cut":    llama(Sizes(6, 3840, 32, 8, 120, 10240, 8000, 8192)),
    "qwen3-30b-a3b-cut": qwen3(Sizes(6, 2048, 32, 4, 128, 768, 8192, 40960, experts=128, experts_used=8), "qwen3moe")
                         .key("expert_feed_forward_length", 768),
    "gpt-oss-20b-cut": gpt_oss(Sizes(6, 2880, 64, 8, 64, 2880, 8192, 131072, experts=32, experts_used=4))
                       .key("attention.sliding_window", 128),
    "qwen3.6-35b-a3b-cut": qwen36_moe(4),
    "qwen3.8-flash-next-cut": qwen38_flash(4),
    "nemotron-3-nano-cut": nemotron_3_nano("MEMEM*E"),
    "deepseek-v3-cut": deepseek_v3("deepseek2", 6),
    "deepseek-v3.2-cut": indexed(deepseek_v3("deepseek32", 2), [0, 1], latent=V3).key("attention.indexer.top_k", 2048),
}
# fmt: on
