#pragma once

// How the public enumerations are spelled in flags and in JSON.

#include "base/named.h"
#include "norma/generation.h"
#include "norma/model_options.h"

namespace norma {

inline constexpr Named<BackendKind> backend_names[] = {{"cpu", BackendKind::Cpu},
                                                       {"reference", BackendKind::Reference},
                                                       {"cuda", BackendKind::Cuda},
                                                       {"vulkan", BackendKind::Vulkan},
                                                       {"auto", BackendKind::Auto}};

inline constexpr Named<CacheType> cache_type_names[] = {
    {"f16", CacheType::F16}, {"f32", CacheType::F32}, {"q8_0", CacheType::Q8_0}, {"q4_0", CacheType::Q4_0}};

inline constexpr Named<FinishReason> finish_reason_names[] = {
    {"end_token", FinishReason::EndToken},
    {"stop_string", FinishReason::StopString},
    {"max_tokens", FinishReason::MaxTokens},
    {"context_full", FinishReason::ContextFull},
    {"unfinished_call", FinishReason::UnfinishedCall}};

inline constexpr Named<Pooling> pooling_names[] = {
    {"mean", Pooling::Mean}, {"cls", Pooling::First}, {"last", Pooling::Last}};

/// These are GGUF's names too.
inline constexpr Named<RopeScaling> rope_scaling_names[] = {
    {"none", RopeScaling::None}, {"linear", RopeScaling::Linear}, {"yarn", RopeScaling::Yarn}};

inline constexpr Named<Task> task_names[] = {
    {"generate", Task::Generate}, {"embed", Task::Embed}, {"rerank", Task::Rerank}};

}  // namespace norma
