"""The models with a state space scan, a short convolution or Kimi Delta Attention."""

from tools.checkpoints.cases import EXPERTS, GRANITE, LOCAL_EXPERTS, VISION, Case, case, layer_types, older, with_tower

MAMBA = {"vocab_size": 48, "hidden_size": 32, "num_hidden_layers": 2, "state_size": 5, "layer_norm_epsilon": 0.01}
BAMBA = {"mamba_n_heads": 4, "mamba_n_groups": 2, "mamba_d_state": 5, "mamba_d_conv": 3, "mamba_chunk_size": 8}
GRANITE_4 = {**GRANITE, **BAMBA, "shared_intermediate_size": 24, "layer_types": layer_types("lf")}
FALCON_H1 = {
    **BAMBA,
    "mamba_d_ssm": 24,
    "head_dim": 12,
    "embedding_multiplier": 3.0,
    "lm_head_multiplier": 0.5,
    "attention_in_multiplier": 1.2,
    "attention_out_multiplier": 0.7,
    "key_multiplier": 0.6,
    "mlp_multipliers": [1.4, 0.8],
    "ssm_in_multiplier": 1.1,
    "ssm_out_multiplier": 0.9,
    "ssm_multipliers": [0.6, 1.3, 0.8, 1.5, 0.4],
}
NEMOTRON_H = {
    "head_dim": 12,
    "layer_norm_epsilon": 0.01,
    "mamba_num_heads": 4,
    "mamba_head_dim": 6,
    "n_groups": 2,
    "ssm_state_size": 5,
    "conv_kernel": 3,
    "chunk_size": 8,
}
NEMOTRON_EXPERTS = {
    "layers_block_type": ["linear_attention", "moe", "full_attention"],
    "n_routed_experts": 8,
    "num_experts_per_tok": 3,
    "n_group": 4,
    "topk_group": 2,
    "moe_intermediate_size": 12,
    "moe_shared_expert_intermediate_size": 20,
    "moe_latent_size": 16,
    "routed_scaling_factor": 1.5,
}
LFM = {"norm_eps": 0.01, "conv_L_cache": 3}
LFM3_ROPE = {
    "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
    "full_attention": {"rope_type": "proportional", "rope_theta": 300.0, "partial_rotary_factor": 0.5},
}
KDA = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 16,
    "qk_nope_head_dim": 6,
    "qk_rope_head_dim": 8,
    "v_head_dim": 10,
    "first_k_dense_replace": 1,
    "num_experts": 8,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 12,
    "routed_scaling_factor": 1.5,
}
KIMI_LAYERS = {"full_attn_layers": [2], "kda_layers": [1], "head_dim": 7, "num_heads": 4, "short_conv_kernel_size": 3}

CASES = {
    "mamba": Case("MambaForCausalLM", MAMBA),
    "mamba-falcon": Case("FalconMambaForCausalLM", MAMBA | {"time_step_rank": 3, "tie_word_embeddings": False}),
    "mamba2": Case("Mamba2ForCausalLM", MAMBA | {"num_heads": 4, "head_dim": 16, "n_groups": 2, "chunk_size": 8}),
    "jamba": case("Jamba", "rope_theta", **EXPERTS, attn_layer_period=2, attn_layer_offset=1, mamba_d_state=5),
    "falcon-h1": case("FalconH1", **FALCON_H1, mamba_rms_norm=True, mamba_norm_before_gate=False),
    "falcon-h1-tied": case("FalconH1", **FALCON_H1, tie_word_embeddings=True),
    "granitehybrid": case("GraniteMoeHybrid", **GRANITE_4, **LOCAL_EXPERTS, position_embedding_type="nope"),
    "granitehybrid-dense": case("GraniteMoeHybrid", **GRANITE_4, num_local_experts=0, position_embedding_type="rope"),
    "granitehybrid-bamba": case("Bamba", **BAMBA, attn_layer_indices=[1]),
    "nemotron-h": older(
        "NemotronH", "rope_theta rms_norm_eps", **NEMOTRON_H, num_hidden_layers=3, hybrid_override_pattern="M*-"
    ),
    "nemotron-h-moe": case("NemotronH", "rope_theta rms_norm_eps num_hidden_layers", **NEMOTRON_H, **NEMOTRON_EXPERTS),
    "lfm2": older("Lfm2", "rms_norm_eps", **LFM, full_attn_idxs=[1], block_multiple_of=8, block_ffn_dim_multiplier=1.3),
    "lfm2-vision": with_tower("Lfm2Vl", LFM | {"full_attn_idxs": [1], "block_auto_adjust_ff_dim": False}, VISION),
    "lfm2moe": case(
        "Lfm2Moe",
        "rms_norm_eps",
        **LFM,
        **EXPERTS,
        layer_types=["conv", "full_attention"],
        num_dense_layers=1,
        moe_intermediate_size=12,
    ),
    "lfm3": case(
        "Lfm3",
        "rms_norm_eps rope_theta",
        **LFM,
        head_dim=12,
        sliding_window=5,
        num_hidden_layers=3,
        layer_types=["conv", *layer_types("sf")],
        rope_parameters=LFM3_ROPE,
    ),
    "minimax-01": case(
        "MiniMax",
        **LOCAL_EXPERTS,
        **dict.fromkeys(("full_attn_alpha_factor", "linear_attn_alpha_factor", "mlp_alpha_factor"), 1.5),
        head_dim=12,
        num_hidden_layers=3,
        layer_types=layer_types("llf"),
        block_size=8,
    ),
    "zaya1": case(
        "Zaya",
        "rope_theta intermediate_size",
        head_dim=12,
        num_hidden_layers=3,
        num_experts=3,
        moe_intermediate_size=12,
        router_hidden_size=10,
        rope_parameters={"hybrid": {"rope_type": "default", "rope_theta": 300.0, "partial_rotary_factor": 0.5}},
    ),
    "kimi-linear": older("KimiLinear", "rope_theta", **KDA, linear_attn_config=KIMI_LAYERS),
    "bailingmoe3": older(
        "BailingHybrid",
        **KDA,
        q_lora_rank=24,
        head_dim=7,
        layer_group_size=2,
        short_conv_kernel_size=3,
        kda_lower_bound=-1.0,
        n_group=4,
        topk_group=2,
        expert_swiglu_limit_list=[0, 0.6],
        share_expert_swiglu_limit_list=[0, 0.8],
    ),
}
