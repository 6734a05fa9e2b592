#include "server/server.h"

#include <algorithm>
#include <atomic>

#include "base/match.h"
#include "base/os/machine.h"
#include "base/printable.h"
#include "hub/http.h"
#include "server/dialects/routes.h"
#include "server/models/router.h"
#include "server/page.h"

namespace norma::server {
namespace {

struct Route {
  std::string_view method;
  std::string_view path;  ///< An asterisk stands for any name.
  std::variant<void (*)(Call&), void (*)(Exchange&)> answer;

  /// What `asked` has in place of the asterisk, unless it is another path.
  std::optional<std::string_view> subject_in(std::string_view asked) const {
    const size_t star = path.find('*');
    if (star == path.npos) return asked == path ? std::optional("") : std::nullopt;
    if (asked.size() < path.size() || !asked.starts_with(path.substr(0, star)) ||
        !asked.ends_with(path.substr(star + 1)))
      return std::nullopt;
    return asked.substr(star, asked.size() - path.size() + 1);
  }
};

/// Each also answers under /v1, as base URLs come with and without it.
constexpr Route routes[] = {
    {"POST", "/chat/completions", openai::chat_completions},
    {"POST", "/chat/completions/input_tokens", openai::count_chat_tokens},
    {"POST", "/completions", openai::completions},
    {"POST", "/responses", openai::responses},
    {"POST", "/responses/input_tokens", openai::count_response_tokens},
    {"GET", "/responses/*/input_items", openai::input_items},
    {"GET", "/responses/*", openai::retrieve_response},
    {"DELETE", "/responses/*", openai::delete_response},
    {"POST", "/embeddings", openai::embeddings},
    {"GET", "/models", openai::models},
    {"POST", "/models", llama_cpp::download_model},
    {"DELETE", "/models", llama_cpp::delete_model},
    {"POST", "/models/load", llama_cpp::load_model},
    {"POST", "/models/unload", llama_cpp::unload_model},
    {"GET", "/models/sse", llama_cpp::model_events},
    {"GET", "/models/*", openai::model},
    {"POST", "/messages", anthropic::messages},
    {"POST", "/messages/count_tokens", anthropic::count_tokens},
    {"POST", "/api/chat", ollama::chat},
    {"POST", "/api/generate", ollama::generate},
    {"POST", "/api/embed", ollama::embed},
    {"POST", "/api/embeddings", ollama::embeddings},
    {"GET", "/api/tags", ollama::tags},
    {"GET", "/api/ps", ollama::running},
    {"POST", "/api/show", ollama::show},
    {"POST", "/api/pull", ollama::pull},
    {"POST", "/api/copy", ollama::copy},
    {"POST", "/api/create", ollama::create},
    {"DELETE", "/api/delete", ollama::remove},
    {"GET", "/api/blobs/*", ollama::upload},
    {"POST", "/api/blobs/*", ollama::upload},
    {"GET", "/api/version", ollama::version},
    {"POST", "/completion", llama_cpp::completion},
    {"POST", "/infill", llama_cpp::infill},
    {"POST", "/embedding", llama_cpp::embedding},
    {"POST", "/rerank", llama_cpp::rerank},
    {"POST", "/reranking", llama_cpp::rerank},
    {"POST", "/v2/rerank", cohere::rerank},
    {"POST", "/tokenize", llama_cpp::tokenize},
    {"POST", "/detokenize", llama_cpp::detokenize},
    {"GET", "/tokenizer_info", llama_cpp::tokenizer_info},
    {"POST", "/apply-template", llama_cpp::apply_template},
    {"GET", "/props", llama_cpp::props},
    {"GET", "/slots", llama_cpp::slots},
    {"GET", "/lora-adapters", llama_cpp::adapters},
    {"GET", "/health", llama_cpp::health},
    {"GET", "/metrics", llama_cpp::metrics},
};

std::string_view unversioned_path(const http::Request& request) {
  return std::string_view(request.path).substr(request.path.starts_with("/v1/") ? 3 : 0);
}

bool is_open_to_all(const http::Request& request) { return unversioned_path(request) == "/health"; }

Dialect dialect_of(const http::Request& request) {
  const std::string_view path = unversioned_path(request);
  if (path.starts_with("/messages") || request.header("anthropic-version")) return Dialect::anthropic;
  return path.starts_with("/api/") ? Dialect::ollama : Dialect::openai;
}

const Route& route_of(const http::Request& request) {
  const std::string_view path = unversioned_path(request);
  std::string methods;
  for (const Route& route : routes) {
    if (!route.subject_in(path)) continue;
    if (route.method == (request.method == "HEAD" ? "GET" : request.method)) return route;
    if (methods.find(route.method) == methods.npos)
      methods.append(methods.empty() ? "" : " and ").append(route.method);
  }
  if (!methods.empty()) throw Refusal(405, fmt::format("{} takes only {}", printable(request.path), methods));
  throw Refusal(404, fmt::format("there is no route {}", printable(request.path)));
}

/// A value that spells a number, true or false becomes one, unless it is a model's name.
Object members_of_query(std::string_view query) {
  Object members;
  while (!query.empty()) {
    const std::string_view pair = query.substr(0, query.find('&'));
    query.remove_prefix(std::min(query.size(), pair.size() + 1));
    const std::string_view key = pair.substr(0, pair.find('='));
    const std::string value = hub::unescape(pair.substr(std::min(pair.size(), key.size() + 1)));
    try {
      members.emplace_back(key, key == "model" ? Json(value) : Json::parse(value));
    } catch (const Error&) {
      members.emplace_back(key, value);
    }
  }
  return members;
}

Json body_of(const http::Request& request) {
  const bool has_body = request.method == "POST" || (request.method == "DELETE" && !request.body.empty());
  if (!has_body) return members_of_query(request.query);
  if (const auto encoding = request.header("content-encoding"); encoding && encoding != "identity") {
    throw Refusal(415, fmt::format("the Content-Encoding '{}' is not supported", printable(*encoding)));
  }
  Json body;
  try {
    body = Json::parse(request.body);
  } catch (const Error& error) {
    fail("the body is {}", error.what());
  }
  if (!body.object()) Field(body).refuse("it should be an object");
  return body;
}

/// Ollama's clients once called it `name`, and send the other as "".
std::string model_named_by(const http::Request& request, const Json& body) {
  const Json query = members_of_query(request.query);
  const bool is_ollama = dialect_of(request) == Dialect::ollama;
  for (const Json* name :
       {body.find("model"), is_ollama ? body.find("name") : nullptr, query.find("model")}) {
    if (name != nullptr && name->string() != nullptr && !name->string()->empty()) return *name->string();
  }
  return "";
}

/// Upper estimates of what is made of a body, in bytes.
struct BodyCost {
  explicit BodyCost(std::string_view body) {
    const uint64_t values = std::min<uint64_t>(std::ranges::count(body, ','), Json::most_values);
    kept = 6 * body.size() + 80 * values;
    reading = 24 * body.size() + 128 * values;
  }

  uint64_t kept;     ///< Its JSON, and copies of its texts.
  uint64_t reading;  ///< To parse, render and tokenize it.
};

class Api final : public http::Service {
 public:
  Api(const ServerSettings& settings, uint64_t memory, bool may_change_cache)
      : settings_(settings), memory_(memory), may_change_cache_(may_change_cache) {}

  void open(Served served) {
    models_ = match(
        served, [](ModelSettings& model) { return sole_model(std::move(model)); },
        [this](RouterSettings& several) -> std::unique_ptr<Models> {
          return std::make_unique<Router>(std::move(several), settings_.log);
        });
    is_open_ = true;
  }

  Models& models() const { return *models_; }

  std::optional<http::Response> screen(const http::Request& head) override {
    try {
      settings_.guard.check_source(head);
      if (head.method == "OPTIONS") return http::Response{204};
      if (settings_.has_page && (head.method == "GET" || head.method == "HEAD")) {
        if (auto file = page_file(head.path)) return file;
      }
      if (head.method == "HEAD" && head.path == "/") return http::Response{};  // How `ollama` finds a server.
      if (!is_open_to_all(head)) {
        settings_.guard.check_site(head);
        settings_.guard.identify(head);
      }
      route_of(head);
      if (!is_open_) throw Refusal(503, "the model is loading");
      if (is_open_to_all(head)) models_->check_health();
      return std::nullopt;
    } catch (const Refusal& refused) {
      return response_to(head, refused);
    }
  }

  http::Response refusal(const http::Request& head, int status, std::string message) override {
    return response_to(head, Refusal(status, message));
  }

  http::Headers common_headers(const http::Request& head) override {
    http::Headers headers = settings_.guard.cors_headers(head);
    headers.emplace_back("X-Content-Type-Options", "nosniff");
    return headers;
  }

  void handle(const http::Request& request, http::Responder& responder) override {
    // On the stack, GCC 12 at -Og takes it to be uninitialized.
    const auto hang_up = std::make_shared<std::stop_source>();
    responder.on_hang_up([hang_up] { hang_up->request_stop(); });
    MemoryBudget::Lease memory(memory_);
    try {
      const BodyCost cost(request.body);
      if (!memory.wait_for(cost.kept + cost.reading, hang_up->get_token())) throw Interrupted();
      const Json body = body_of(request);
      const size_t client = is_open_to_all(request) ? 0 : settings_.guard.identify(request);
      const std::vector<std::string>& keys = settings_.guard.api_keys;
      const Route& route = route_of(request);
      Call call{.models = *models_,
                .body = Field(body),
                .model_name = model_named_by(request, body),
                .client = client,
                .key = keys.empty() ? std::string_view() : keys[client],
                .may_wake_model = request.method == "POST",
                .may_change_cache = may_change_cache_,
                .responder = responder,
                .ping_interval = settings_.ping_interval,
                .hang_up = hang_up->get_token(),
                .memory = memory,
                .reading_bytes = cost.reading,
                .responses = responses_,
                .subject = hub::unescape(*route.subject_in(unversioned_path(request)))};
      match(
          route.answer, [&](void (*answer)(Call&)) { answer(call); },
          [&](void (*answer)(Exchange&)) { call.pass_to(answer); });
      if (request.method == "POST") log(request, call.status, call.summary);
    } catch (const std::exception&) {
      responder.respond(response_to(request, current_refusal()));
    }
    memory.give_back();
  }

 private:
  http::Response response_to(const http::Request& request, const Refusal& refused) const {
    // The message of a client's mistake may quote its prompt.
    log(request, refused.status, refused.status == 400 ? refused.field : refused.what());
    http::Response response{.status = refused.status,
                            .body = error_body(dialect_of(request), refused).text()};
    if (refused.status == 401) response.headers = {{"WWW-Authenticate", "Bearer"}};
    if (refused.status == 429 || refused.status == 503) response.headers = {{"Retry-After", "1"}};
    return response;
  }

  void log(const http::Request& request, int status, std::string_view note) const {
    settings_.log(fmt::format("{} {} {}{}{}", status, printable(request.method, 10), printable(request.path),
                              note.empty() ? "" : ": ", printable(note, status < 400 ? 2000 : 200)));
  }

  const ServerSettings& settings_;
  MemoryBudget memory_;
  bool may_change_cache_;
  std::unique_ptr<Models> models_;
  ResponseStore responses_;
  std::atomic<bool> is_open_ = false;
};

}  // namespace

std::shared_ptr<http::Service> open_service(const ServerSettings& settings, Served served) {
  const auto api = std::make_shared<Api>(settings, RequestMemory().handlers, true);
  api->open(std::move(served));
  return api;
}

void serve(ServerSettings settings, const std::function<Served()>& find_models) {
  const http::Endpoint endpoint = http::resolve(settings.host);
  if (!endpoint.is_loopback && settings.guard.api_keys.empty() && !settings.is_open_to_all) {
    fail("other machines can reach {}, so give an --api-key, or --no-api-key to let anyone in",
         endpoint.address);
  }
  settings.guard.hosts.push_back(settings.host);

  const RequestMemory memory;
  Api api(settings, memory.handlers, endpoint.is_loopback || !settings.guard.api_keys.empty());
  const http::Limits limits{.timeout = settings.timeout,
                            .bytes_in_all_bodies = std::clamp<size_t>(memory.bodies, http::most_body_bytes,
                                                                      http::most_bytes_in_all_bodies),
                            .handlers = os::make_room_for_threads()};
  http::Server server(endpoint, settings.port, limits, api);
  const std::string url = fmt::format("http://{}:{}", endpoint.address, server.port());
  settings.log(fmt::format("Listening on {}", url));
  api.open(find_models());
  server.run_until_signal(
      [&] {
        settings.log(fmt::format("Serving {} at {}", api.models().description(), url));
        if (settings.on_ready) settings.on_ready(url, server.port());
      },
      [&] {
        settings.log("Finishing the requests in hand; signal again to drop them");
        if (Router* router = api.models().router()) router->news().close();
      });
}

}  // namespace norma::server
