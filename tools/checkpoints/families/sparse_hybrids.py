"""Hybrids with several residual streams, which attend to the best blocks of keys."""

from dataclasses import replace

from tools.checkpoints.cases import DELTA_NET, GROUPED, case, layer_types, with_tower
from tools.checkpoints.families.qwen import SHARED, TOWER

QWEN4 = {
    **DELTA_NET,
    **SHARED,
    "output_gate_type": "sigmoid",
    "hc_count": 3,
    "hc_lowrank": 5,
    "indexer_n_heads": 16,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 12,
    "indexer_budget": 4,
    "indexer_compress_ratio": 2,
    "ple_layer_ids": [3],
    "ple_embed_dim": 24,
    "ple_conv_kernel_size": 3,
    "ngram_size": 4,
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 10,
    "make_ngram_vocab_size_divisible_by": 12,
    "split_ngram_parts": 12,
    "eos_token_id": [7, 2],
}
GLM5 = {
    **GROUPED,
    "qk_rope_head_dim": 0,
    "num_hidden_layers": 3,
    "layer_types": layer_types("lff"),
    "mlp_layer_types": ["dense", "sparse", "sparse"],
    "indexer_types": ["full", "full", "shared"],
    "index_topk": 8,
    "index_kpool": 4,
    "index_head_dim": 12,
    "index_n_heads": 16,
    "linear_attn_config": {"num_heads": 4, "head_dim": 7, "short_conv_kernel_size": 3, "gate_lower_bound": -1.0},
    "swiglu_limit": 0.8,
    "hc_mult": 3,
    "hc_eps": 0.05,
    "hc_sinkhorn_iters": 2,
}

CASES = {
    "qwen4exp": with_tower("Qwen4Exp", QWEN4, TOWER),
    "qwen4exp-whole-table": replace(case("Qwen4Exp", "rope_theta", **QWEN4), as_published=False),
    "glm5-next": with_tower("Glm5Next", GLM5, TOWER | {"projection_intermediate_size": 8}),
}
