#include "cli/flags/foreign_flags.h"

#include <algorithm>
#include <optional>

#include "base/number.h"
#include "cli/flags/words.h"

namespace norma::cli {
namespace {
namespace llama_cpp {

using enum Arity;
using enum ForeignFlag::Fate;

/// It includes flags that llama.cpp has retired, as guides still have them.
constexpr ForeignFlag flags[] = {
    // Threads, batches and kernels. Each sum is made in one order, whatever they are.
    {"-b --batch-size -tb --threads-batch --threads-http --cpu-strict --cpu-strict-batch --prio --prio-batch "
     "--poll --poll-batch --numa -np --parallel",
     One},
    {"-fa --flash-attn", Optional},
    {"--warmup --no-warmup -cb --cont-batching -nocb --no-cont-batching -bs --backend-sampling", None},
    {"-C --cpu-mask -Cr --cpu-range -Cb --cpu-mask-batch -Crb --cpu-range-batch", One, Noted,
     "taskset chooses the processors"},

    // Loading and placing the weights.
    {"-lzm --lazy-mode --moe-cache-mib --moe-cache-cpu-share", One},
    {"-kvo --kv-offload -nkvo --no-kv-offload --op-offload --no-op-offload --no-host --check-tensors -dio "
     "--direct-io -ndio --no-direct-io",
     None},
    {"--rpc", One, Noted, "mpirun and --mpi share a model among machines"},
    {"--sleep-idle-seconds", One, Noted, "the model stays loaded", "-1"},
    {"--ple --shard", One, Refused, "a model's shards must lie beside the first"},
    {"-dr --docker-repo", One, Refused, "name a model with -m or -hf"},
    {"--models-dir --models-preset", One, Refused, "'norma serve' takes it"},
    {"--models-max --models-memory-margin", One},
    {"--models-autoload --no-models-autoload", None},

    // The cache, which is paged and shared by prefix.
    {"-cram --cache-ram --cache-reuse -sps --slot-prompt-similarity -ctxcp --ctx-checkpoints "
     "--swa-checkpoints -cms --checkpoint-min-step -cpent --checkpoint-every-n-tokens -dt --defrag-thold "
     "--keep",
     One},
    {"--swa-full -kvu --kv-unified -no-kvu --no-kv-unified --cache-idle-slots --no-cache-idle-slots "
     "--no-context-shift --prompt-cache-all --prompt-cache-ro",
     None},
    {"--prompt-cache --slot-save-path", One, Noted, "'serve' keeps prefixes on disk by itself"},
    {"--context-shift", None, Refused, "no token is dropped, and a reply ends when the context is full"},

    // Speculation, which tunes itself and changes no token.
    {"--spec-type --spec-draft-n-max --draft --draft-n --draft-max --spec-draft-n-min --draft-min "
     "--draft-n-min --spec-draft-p-split --draft-p-split --spec-draft-p-min --draft-p-min "
     "--spec-draft-sampling --spec-draft-n-ubatch -cd --ctx-size-draft --spec-draft-type-k -ctkd "
     "--cache-type-k-draft --spec-draft-type-v -ctvd --cache-type-v-draft -lcs --lookup-cache-static -lcd "
     "--lookup-cache-dynamic",
     One},
    {"--spec-draft-device -devd --device-draft --spec-draft-ngl -ngld --gpu-layers-draft "
     "--n-gpu-layers-draft --spec-draft-override-tensor -otd --override-tensor-draft --spec-draft-n-cpu-moe "
     "--spec-draft-ncmoe -ncmoed --n-cpu-moe-draft",
     One},
    {"--spec-draft-threads -td --threads-draft --spec-draft-threads-batch -tbd --threads-batch-draft "
     "--spec-draft-cpu-mask -Cd --cpu-mask-draft --spec-draft-cpu-range -Crd --cpu-range-draft "
     "--spec-draft-cpu-strict --cpu-strict-draft --spec-draft-prio --prio-draft --spec-draft-poll "
     "--poll-draft --spec-draft-cpu-mask-batch -Cbd --cpu-mask-batch-draft --spec-draft-cpu-strict-batch "
     "--cpu-strict-batch-draft --spec-draft-prio-batch --prio-batch-draft --spec-draft-poll-batch "
     "--poll-batch-draft",
     One},
    {"--spec-ngram-mod-n-min --spec-ngram-mod-n-max --spec-ngram-mod-n-match --spec-ngram-simple-size-n "
     "--spec-ngram-simple-size-m --spec-ngram-simple-min-hits --spec-ngram-map-k-size-n "
     "--spec-ngram-map-k-size-m --spec-ngram-map-k-min-hits --spec-ngram-map-k4v-size-n "
     "--spec-ngram-map-k4v-size-m --spec-ngram-map-k4v-min-hits --spec-ngram-size-n --spec-ngram-size-m "
     "--spec-ngram-min-hits",
     One},
    {"--spec-default --spec-draft-cpu-moe -cmoed --cpu-moe-draft --spec-draft-backend-sampling "
     "--no-spec-draft-backend-sampling",
     None},
    {"--spec-replace", Two},
    {"--spec-synth-len --spec-synth-rates", One, Refused, "only a guess that is right is accepted"},

    // The arithmetic and the sampling.
    {"--yarn-ext-factor --yarn-attn-factor --yarn-beta-slow --yarn-beta-fast", One, Refused,
     "YaRN's constants are the model's", "-1"},
    {"-gan --grp-attn-n", One, Refused, "--rope-scaling stretches a context", "1"},
    {"--control-vector --control-vector-scaled", One, Refused, "there are no control vectors"},
    {"--lora-init-without-apply", None, Refused, "adapters apply to every request"},
    {"--adaptive-target", One, Refused, "there is no adaptive-p sampler", "-1"},
    {"--tfs", One, Refused, "there is no tail-free sampler", "1"},
    {"--embd-normalize", One, Refused, "vectors have a length of 1 unless a request says otherwise", "2"},
    {"-gaw --grp-attn-w --adaptive-decay", One},  // They only tune what is refused, as does the next.
    {"--control-vector-layer-range", Two},

    // Prompts and replies.
    {"--jinja --stdin --prefill-assistant --no-skip-chat-parsing", None},
    {"--no-jinja", None, Noted, "every template is Jinja, and --chat-template names a built-in one"},
    {"--no-prefill-assistant", None, Refused, "a request can set continue_final_message to false"},
    {"--skip-chat-parsing", None, Refused, "--reasoning-format none leaves reasoning in the answer"},
    {"--reasoning-budget-message", One, Refused, "reasoning is closed with no message", ""},
    {"--in-prefix --in-suffix", One, Refused, "a turn is framed by --chat-template", ""},
    {"--in-prefix-bos", None, Refused, "a turn is framed by --chat-template"},
    {"--spm-infill", None, Refused, "the prefix comes before the suffix"},
    {"-bf --binary-file", One, Refused, "-f reads a prompt"},

    // Images and sound.
    {"-mm --mmproj -mmu --mmproj-url", One, Noted, "only 'run' and 'serve' read images"},
    {"--image", One, Refused, "only 'run' is given images"},
    {"--audio --video", One, Refused, "only text and images are taken"},
    {"-mmdev --mmproj-device --image-min-tokens --image-max-tokens --mtmd-batch-max-tokens --video-fps "
     "--video-timestamp-interval --video-ffmpeg-dir --media-path --tts-lang --tts-voice",
     One},
    {"--mmproj-auto --no-mmproj --no-mmproj-auto --mmproj-offload --no-mmproj-offload "
     "--media-allow-private-urls",
     None},

    // Serving.
    {"--metrics --slots --no-cors-credentials --no-ui-mcp-proxy --no-webui-mcp-proxy -no-ag --no-agent "
     "--ui-mcp-proxy-allow-private-urls --allow-unauthenticated-tools",
     None},
    {"--tags --tools-runtime --connect-code", One},
    {"--no-slots", None, Noted, "/slots shows only how many are busy"},
    {"--props", None, Noted, "/props can only be read"},
    {"--reuse-port", None, Noted, "the port is not shared"},
    {"--cors-methods --cors-headers", One, Noted, "an allowed origin may use every route"},
    {"--cors-credentials", None, Noted, "a page sends its key in a header"},
    {"--path --ui-config --webui-config --ui-config-file --webui-config-file", One, Noted,
     "the chat page is norma's own"},
    {"--tools --mcp-servers-config --mcp-servers-json", One, Noted, "clients run their own tools"},
    {"-ag --agent --ui-mcp-proxy --webui-mcp-proxy", None, Noted, "clients run their own tools"},
    {"--ssl-key-file --ssl-cert-file", One, Refused, "there is no TLS, so put a proxy in front"},
    {"--api-prefix", One, Refused, "the routes are at the root", ""},
    {"--connect", None, Refused, "there is no tunnel"},
    {"--server-base", One, Refused, "the model runs in this process"},

    // The terminal and the log.
    {"-co --color --log-colors", Optional},
    {"-lv --verbosity --log-verbosity -ptc --print-token-count", One},
    {"-v --verbose --log-verbose --verbose-prompt --log-disable --log-prefix --no-log-prefix "
     "--log-timestamps --no-log-timestamps --no-log-jsonl --perf --no-perf --show-timings --no-show-timings "
     "--simple-io -mli --multiline-input",
     None},
    {"--log-file", One, Noted, "the log goes to stderr"},
    {"--log-jsonl", None, Noted, "the log is plain text"},
    {"--log-prompts-dir", One, Noted, "prompts are not logged"},
    {"-o --output --output-file", One, Refused, "the answer goes to stdout"},
    {"--version", None, Refused, "see 'norma --version'"},
    {"-cl --cache-list", None, Refused, "see 'norma list'"},
    {"--completion-bash", None, Refused, "there is no such script"},
    {"--usage", None, Replaced, "--help"},

    // Presets.
    {"--fim-qwen-1.5b-default", None, Replaced,
     "--hf-repo=ggml-org/Qwen2.5-Coder-1.5B-Q8_0-GGUF --port=8012"},
    {"--fim-qwen-3b-default", None, Replaced, "--hf-repo=ggml-org/Qwen2.5-Coder-3B-Q8_0-GGUF --port=8012"},
    {"--fim-qwen-7b-default", None, Replaced, "--hf-repo=ggml-org/Qwen2.5-Coder-7B-Q8_0-GGUF --port=8012"},
    {"--fim-qwen-7b-spec", None, Replaced,
     "--hf-repo=ggml-org/Qwen2.5-Coder-7B-Q8_0-GGUF --hf-repo-draft=ggml-org/Qwen2.5-Coder-0.5B-Q8_0-GGUF "
     "--port=8012"},
    {"--fim-qwen-14b-spec", None, Replaced,
     "--hf-repo=ggml-org/Qwen2.5-Coder-14B-Q8_0-GGUF --hf-repo-draft=ggml-org/Qwen2.5-Coder-0.5B-Q8_0-GGUF "
     "--port=8012"},
    {"--fim-qwen-30b-default", None, Replaced,
     "--hf-repo=ggml-org/Qwen3-Coder-30B-A3B-Instruct-Q8_0-GGUF --port=8012"},
    {"--gpt-oss-20b-default", None, Replaced,
     "--hf-repo=ggml-org/gpt-oss-20b-GGUF --port=8013 --temp=1 --top-p=1 --top-k=0 --min-p=0.01"},
    {"--gpt-oss-120b-default", None, Replaced,
     "--hf-repo=ggml-org/gpt-oss-120b-GGUF --port=8013 --temp=1 --top-p=1 --top-k=0 --min-p=0.01"},
    {"--embd-gemma-default", None, Replaced,
     "--hf-repo=ggml-org/embeddinggemma-300M-qat-q4_0-GGUF --port=8011 --embeddings"},
    {"--vision-gemma-4b-default", None, Replaced, "--hf-repo=ggml-org/gemma-3-4b-it-qat-GGUF --port=8014"},
    {"--vision-gemma-12b-default", None, Replaced, "--hf-repo=ggml-org/gemma-3-12b-it-qat-GGUF --port=8014"},

    // These are Ollama's.
    {"--nowordwrap --hidethinking", None},
    {"--keepalive", One, Noted, "the model stays loaded until the command ends"},
    {"--format", One, Refused, R"(-j '{"type": "object"}' asks for JSON)"},
    {"--think", Optional, Refused, "--reasoning and --reasoning-effort do that"},
};

}  // namespace llama_cpp
}  // namespace

bool ForeignFlag::is_neutral(std::string_view value) const {
  if (neutral == nullptr) return false;
  const std::optional<double> number = number_in<double>(value);
  return value == neutral || (number && number == number_in<double>(neutral));
}

const ForeignFlag* find_foreign_flag(std::string_view spelling) {
  const auto* found = std::ranges::find_if(llama_cpp::flags, [&](const ForeignFlag& flag) {
    return std::ranges::count(list_items(flag.spellings, ' '), spelling) > 0;
  });
  return found == std::end(llama_cpp::flags) ? nullptr : found;
}

}  // namespace norma::cli
