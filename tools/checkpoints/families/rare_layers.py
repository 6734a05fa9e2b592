"""Gemma 3n, Inkling 2 and MiniMax-M3."""

from dataclasses import replace

from tools.checkpoints.cases import LOCAL_EXPERTS, USUAL, VISION, Case, case, layer_types

GEMMA3N = {
    "head_dim": 6,
    "sliding_window": 5,
    "num_hidden_layers": 5,
    "layer_types": layer_types("sfsfs"),
    "intermediate_size": [40, 24, 24, 40, 16],
    "activation_sparsity_pattern": [0.8, 0.0, 0.3, 0.0, 0.0],
    "num_kv_shared_layers": 2,
    "vocab_size_per_layer_input": 44,
    "hidden_size_per_layer_input": 6,
    "laurel_rank": 5,
    "final_logit_softcapping": 4.0,
    "rope_local_base_freq": 50.0,
}
INKLING = {
    "unpadded_vocab_size": 48,
    "vocab_size": 56,
    "num_hidden_layers": 4,
    "layer_types": ["hybrid", "hybrid_sliding", "hybrid", "hybrid_sliding"],
    "head_dim": 6,
    "swa_head_dim": 10,
    "swa_num_attention_heads": 3,
    "swa_num_key_value_heads": 1,
    "sliding_window_size": 5,
    "d_rel": 3,
    "rel_extent": 7,
    "log_scaling_n_floor": 6,
    "log_scaling_alpha": 0.6,
    "qk_l2_clip_threshold": 1.0,
    "rel_l2_clip_threshold": 0.9,
    "n_layers_per_attn_res_block": 3,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 12,
    "route_scale": 2.0,
    "mlp_gate_softcap": 1.5,
    "mlp_up_softcap": 2.5,
    "final_logit_softcapping": 4.0,
}
LOOP = {
    "n_layers_per_attn_res_block": 1,
    "loop_config": {"core_start": 1, "core_end": 3, "num_passes": 3, "gate_rank": 5, "is_varloop": False},
}
INKLING_TEXT = case("Inkling2", "rope_theta intermediate_size", **INKLING).settings
MINIMAX = {
    **LOCAL_EXPERTS,
    "num_hidden_layers": 3,
    "head_dim": 12,
    "partial_rotary_factor": 0.5,
    "intermediate_size": 12,
    "dense_intermediate_size": 40,
    "shared_intermediate_size": 24,
    "routed_scaling_factor": 1.5,
    "moe_layer_freq": [0, 1, 1],
    "sparse_attention_config": {
        "sparse_num_index_heads": 2,
        "sparse_index_dim": 8,
        "sparse_block_size": 3,
        "sparse_topk_blocks": 3,
        "sparse_local_block": 1,
        "sparse_attention_freq": [0, 1, 1],
    },
}
MINIMAX_VISION = {"vision_config": VISION | {"hidden_size": 24}, "projector_hidden_size": 8}

CASES = {
    "gemma3n": case("Gemma3n", **GEMMA3N),
    "inkling2": Case(
        "Inkling2ForConditionalGeneration",
        {"text_config": INKLING_TEXT, "vision_config": VISION | {"text_hidden_size": 32, "projection_hidden_dim": 8}},
    ),
    "inkling2_loop": Case("Inkling2LoopForCausalLM", INKLING_TEXT | LOOP),
    "minimax-m3": Case(
        "MiniMaxM3SparseForConditionalGeneration", {"text_config": USUAL | MINIMAX} | MINIMAX_VISION, verbatim=True
    ),
    "minimax-m3-saved": replace(case("MiniMaxM3VL", **MINIMAX), as_published=False),
}
