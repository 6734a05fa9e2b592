// The server's routes, over a tiny model and with no socket.

#include <algorithm>
#include <deque>
#include <random>

#include "fuzz/targets.h"
#include "gguf/writer.h"
#include "server/server.h"
#include "text/support.h"
#include "text/utf8.h"

namespace norma::fuzz {
namespace {

std::filesystem::path write_served_model() {
  constexpr int width = 32;  // As the tower's rows are.
  gguf::Metadata metadata = text::vocabulary_with(
      {"▁", "{\"", "\":", "true", "é", "</think>", "<tool_call>", "[IMG]", "[IMG_BREAK]", "[IMG_END]"});
  metadata.set("general.architecture", "llama");
  for (const auto& [key, count] : {std::pair{"context_length", 512U},
                                   {"block_count", 1U},
                                   {"embedding_length", unsigned{width}},
                                   {"feed_forward_length", 8U},
                                   {"attention.head_count", 1U},
                                   {"attention.key_length", 8U},
                                   {"attention.value_length", 8U}}) {
    metadata.set(fmt::format("llama.{}", key), count);
  }
  metadata.set("llama.attention.layer_norm_rms_epsilon", 1e-5F);
  for (const auto& [role, token] : {std::pair{"pre", 5U}, {"suf", 6U}, {"mid", 7U}}) {
    metadata.set(fmt::format("tokenizer.ggml.fim_{}_token_id", role), token);
  }

  std::deque<std::vector<float>> weights;
  std::vector<gguf::Tensor> tensors;
  std::minstd_rand random;
  const auto add = [&](std::string_view name, const gguf::Shape& shape) {
    gguf::Tensor& tensor =
        tensors.emplace_back(gguf::Tensor{fmt::format("{}.weight", name), gguf::TensorType::F32, shape});
    std::vector<float>& values = weights.emplace_back(tensor.elements());
    for (float& value : values) value = static_cast<float>(random() % 200) / 100 - 1;
    tensor.data = std::as_bytes(std::span(values));
  };
  add("token_embd", {width, text::Tokenizer(metadata).size()});
  for (const char* norm : {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"}) add(norm, {width});
  for (const char* matrix : {"attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"})
    add(fmt::format("blk.0.{}", matrix), {width, 8});
  for (const char* matrix : {"attn_output", "ffn_down"}) add(fmt::format("blk.0.{}", matrix), {8, width});

  std::filesystem::path path = scratch_file("models/served.gguf", "");
  gguf::write_file(path, metadata, tensors);
  return path;
}

server::ModelSettings tiny_model(std::optional<Pooling> pooling = {}) {
  static const std::filesystem::path path = write_served_model();
  server::ModelSettings model{.path = path};
  model.options.threads = 1;
  model.options.sequences = 2;
  model.options.backend = BackendKind::Cpu;
  model.options.pooling = pooling;
  model.options.mmproj = NORMA_TESTS_DIR "/towers/pixtral/tower.gguf";
  model.options.on_notice = [](std::string_view) {};
  model.defaults.generation.max_tokens = 4;
  model.defaults.generation.sampling.seed = 1;
  return model;
}

std::shared_ptr<http::Service> service_of(server::Served served) {
  static const server::ServerSettings settings{.log = [](std::string_view) {}};
  return server::open_service(settings, std::move(served));
}

class CheckingClient final : public http::Responder {
 public:
  void respond(http::Response response) override {
    promise(response.status != 500, fmt::format("the server blames the client: {}", response.body));
    write(response.body);
    if (response.status >= 400) refusal = std::move(response.body);
  }
  void begin(std::string_view) override {}
  void write(std::string_view bytes) override {
    promise(text::valid_utf8_prefix(bytes) == bytes.size(), "a response is UTF-8");
  }
  void on_hang_up(std::function<void()>) override {}

  std::string refusal;
};

/// A line with the method, path and query, a line for each header, an empty line and the body.
http::Request request_in(std::string_view input) {
  auto [line, rest] = cut_at(input, '\n');
  const auto [method, target] = cut_at(line, ' ');
  const auto [path, query] = cut_at(target, '?');
  http::Request parsed{std::string(method), std::string(path)};
  parsed.query = query;
  while (std::tie(line, rest) = cut_at(rest, '\n'), !line.empty())
    parsed.headers.emplace_back(cut_at(line, ':'));
  parsed.body = rest;
  return parsed;
}

void ask(http::Service& service, const http::Request& request) {
  CheckingClient client;
  service.common_headers(request);
  if (auto early = service.screen(request)) {
    client.respond(*std::move(early));
  } else {
    service.handle(request, client);
  }
  if (!client.refusal.empty()) fail("{}", client.refusal);
}

}  // namespace

void request(std::string_view input) {
  static const auto generator = service_of(tiny_model());
  static const auto embedder = service_of(tiny_model(Pooling::Mean));
  const http::Request parsed = request_in(input);
  ask(parsed.path.find("embed") == std::string::npos ? *generator : *embedder, parsed);
}

/// Requests to a server of several models, with zero bytes between them. None may download.
void router_request(std::string_view input) {
  constexpr std::string_view paths[] = {"/api/create",    "/api/copy", "/api/delete", "/api/show",
                                        "/api/generate",  "/api/tags", "/api/ps",     "/models/load",
                                        "/models/unload", "/props"};
  const std::filesystem::path cache = empty_scratch_folder("cache");
  static const auto router =
      service_of(server::RouterSettings{.hub = hub::Settings{.cache = cache, .endpoint = "", .offline = true},
                                        .folders = {tiny_model().path.parent_path()},
                                        .common = tiny_model(),
                                        .memory = 1 << 30});
  for (std::string_view each; !input.empty();) {
    std::tie(each, input) = cut_at(input, '\0');
    const http::Request parsed = request_in(each);
    if (std::ranges::count(paths, parsed.path) > 0) ask(*router, parsed);
  }
}

}  // namespace norma::fuzz
