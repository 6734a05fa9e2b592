from typing import Any

from tools.checkpoints.cases import case, older, scaling

SETTINGS: dict[str, Any] = {
    "num_hidden_layers": 3,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "qk_rope_head_dim": 6,
    "q_lora_rank": 12,
    "o_groups": 2,
    "o_lora_rank": 10,
    "sliding_window": 3,
    "compress_rope_theta": 50.0,
    "compress_ratios": [0, 4, 128, 0],
    "compress_rate_hca": 5,  # So that the prompt has several blocks.
    "index_n_heads": 20,
    "index_head_dim": 10,
    "index_topk": 2,
    "n_routed_experts": 6,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "routed_scaling_factor": 1.7,
    "swiglu_limit": 0.8,
    "num_hash_layers": 1,
    "hc_mult": 3,
    "hc_sinkhorn_iters": 2,
    "hc_eps": 0.02,
    "rope_scaling": scaling("yarn", beta_fast=4.0),
}

CASES = {
    "deepseek4": case("DeepseekV4", "intermediate_size", **SETTINGS),
    "deepseek4-published": older("DeepseekV4", "intermediate_size", **SETTINGS),
}
