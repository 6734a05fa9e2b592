// One thread does all the reading and writing, and each request's handler has a thread of its own. A read is
// pending even while a handler works, which is how a hang-up is seen at once.

#include "server/http.h"

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <condition_variable>
#include <list>
#include <mutex>
#include <set>
#include <thread>

#include "base/error.h"
#include "base/os/signals.h"
#include "base/os/sockets.h"
#include "base/os/threads.h"
#include "base/printable.h"

namespace norma::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using Tcp = asio::ip::tcp;
using ErrorCode = boost::system::error_code;
using Clock = std::chrono::steady_clock;
// Naming the executor, in place of the type-erased default, saves much compiling.
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<Tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

constexpr size_t most_unsent_bytes = 1 << 20;
/// Before another try, when memory or descriptors have run out.
constexpr std::chrono::milliseconds pause_for_room(100);

std::string without_brackets(std::string_view host) {
  return std::string(host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host);
}

/// Fills in a Request as its bytes are put.
class RequestParser final : public beast::http::basic_parser<true> {
 public:
  RequestParser() {
    header_limit(most_header_bytes);
    body_limit(most_body_bytes);
  }

  Request request;
  bool is_http_1_0 = false;

 private:
  using Text = beast::string_view;

  void on_request_impl(beast::http::verb, Text method, Text target, int version, ErrorCode&) override {
    request.method = method;
    request.path = target.substr(0, target.find('?'));
    request.query = target.substr(std::min(target.size(), request.path.size() + 1));
    is_http_1_0 = version < 11;
  }

  void on_field_impl(beast::http::field, Text name, Text value, ErrorCode&) override {
    for (char& c : request.headers.emplace_back(name, value).first) c = static_cast<char>(std::tolower(c));
  }

  size_t on_body_impl(Text bytes, ErrorCode&) override {
    request.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }

  size_t on_chunk_body_impl(uint64_t, Text bytes, ErrorCode& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int, Text, int, ErrorCode&) override {}
  void on_header_impl(ErrorCode&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, ErrorCode&) override {}
  void on_chunk_header_impl(uint64_t, Text, ErrorCode&) override {}
  void on_finish_impl(ErrorCode&) override {}
};

class Connection;

/// What a server's connections share. Only the loop's thread touches it.
struct Site {
  Service& service;
  Limits limits;
  asio::io_context io{1};
  std::set<std::shared_ptr<Connection>> connections;  ///< Open, or with a handler still running.
  std::list<Connection*> queue;                       ///< Those whose request waits for a thread.
  size_t handlers = 0;
  size_t body_bytes = 0;
  bool draining = false;
  std::function<void()> on_empty;

  void post(std::function<void()> job) { io.get_executor().post(std::move(job), std::allocator<void>()); }
};

class Connection final : public Responder, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Site& site, Socket socket)
      : site_(site), socket_(std::move(socket)), timer_(site.io.get_executor()) {}

  void start() try {
    ErrorCode ignored;
    ignored = socket_.set_option(Tcp::no_delay(true), ignored);
    ignored = socket_.set_option(Socket::keep_alive(true), ignored);
    await_request();
    if (site_.connections.size() > most_connections) {
      refuse(503, fmt::format("the server has {} connections, which is its limit", most_connections));
    }
  } catch (const std::exception&) {
    close();
  }

  void drain() {
    const bool is_idle = phase_ == Phase::head && !parser_->got_some();
    if (is_idle || phase_ == Phase::lingering) close();
  }

  void close() {
    ErrorCode ignored;
    ignored = socket_.close(ignored);
    timer_.cancel();
    site_.queue.remove(this);
    std::unique_lock lock(mutex_);
    closed_ = true;
    const std::function<void()> callback = std::exchange(on_hang_up_, nullptr);
    lock.unlock();
    room_.notify_all();
    if (callback) callback();
    if (handler_.joinable()) return;
    count_body(0);
    if (site_.connections.erase(shared_from_this()) && site_.connections.empty()) site_.on_empty();
  }

  void respond(Response response) override {
    const std::string_view body = body_of(response);
    send(head_of(response).append(body.substr(0, most_unsent_bytes)));
    if (body.size() > most_unsent_bytes) write(body.substr(most_unsent_bytes));
  }

  void begin(std::string_view content_type) override {
    is_chunked_ = !parser_->is_http_1_0;
    keeps_alive_ &= is_chunked_;
    const Headers unbuffered = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}};
    send(head_of({200, content_type, "", unbuffered}, is_chunked_ ? "Transfer-Encoding: chunked\r\n" : ""));
  }

  void write(std::string_view bytes) override {
    while (!bytes.empty()) {
      {
        std::unique_lock lock(mutex_);
        room_.wait(lock, [&] { return closed_ || unsent_.size() < most_unsent_bytes; });
      }
      const std::string_view piece = bytes.substr(0, most_unsent_bytes);
      send(is_chunked_ ? fmt::format("{:x}\r\n{}\r\n", piece.size(), piece) : piece);
      bytes.remove_prefix(piece.size());
    }
  }

  void on_hang_up(std::function<void()> callback) override {
    std::unique_lock lock(mutex_);
    if (!closed_) return void(on_hang_up_ = std::move(callback));
    lock.unlock();
    callback();
  }

 private:
  enum class Phase {
    head,
    body,
    queued,
    answering,
    lingering,  ///< Discarding input after the last answer, which closing with bytes unread could destroy.
  };

  /// A callback that keeps the connection alive, and drops it if `step` throws.
  std::function<void(ErrorCode, size_t)> then(void (Connection::*step)(ErrorCode, size_t)) {
    return [self = shared_from_this(), step](ErrorCode error, size_t count) {
      try {
        std::invoke(step, *self, error, count);
      } catch (const std::exception&) {
        self->close();
      }
    };
  }

  void post(void (Connection::*step)(ErrorCode, size_t)) {
    site_.post(std::bind(then(step), ErrorCode(), 0));
  }

  void set_deadline(Clock::time_point deadline) {
    timer_.expires_at(deadline);
    timer_.async_wait(std::bind(then(&Connection::on_timer), std::placeholders::_1, 0));
  }

  void on_timer(ErrorCode error, size_t) {
    if (error || closed_ || timer_.expiry() > Clock::now()) return;
    const bool is_partial = phase_ == Phase::body || (phase_ == Phase::head && parser_->got_some());
    is_partial ? refuse(408, "the request came too slowly") : close();
  }

  void await_request() {
    parser_.emplace();
    count_body(0);
    phase_ = Phase::head;
    is_chunked_ = false;
    set_deadline(Clock::now() + site_.limits.timeout);
    parse();
    read();
  }

  void read() {
    const bool is_far_ahead =
        (phase_ == Phase::queued || phase_ == Phase::answering) && input_.size() > most_header_bytes;
    if (is_reading_ || closed_ || is_far_ahead) return;
    is_reading_ = true;
    socket_.async_read_some(asio::buffer(buffer_), then(&Connection::on_read));
  }

  void on_read(ErrorCode error, size_t count) {
    is_reading_ = false;
    if (error || closed_) return close();
    if (phase_ != Phase::lingering) input_.append(buffer_.data(), count);
    parse();
    read();
  }

  void parse() {
    while ((phase_ == Phase::head || phase_ == Phase::body) && !input_.empty()) {
      ErrorCode error;
      input_.erase(0, parser_->put(asio::const_buffer(input_.data(), input_.size()), error));
      const bool needs_more = error == beast::http::error::need_more;
      // The parser would wait for ever for the end of a chunk's header.
      if (error == beast::http::error::header_limit || (needs_more && input_.size() > most_header_bytes)) {
        return refuse(431, fmt::format("the headers are longer than {} KiB", most_header_bytes >> 10));
      }
      if (error == beast::http::error::body_limit) {
        return refuse(413, fmt::format("the body is longer than {} MiB", most_body_bytes >> 20));
      }
      if (needs_more) return;
      if (error) return refuse(400, fmt::format("the request is not valid HTTP: {}", error.message()));
      phase_ == Phase::head ? on_head() : on_body();
      if (phase_ == Phase::body && parser_->is_done()) join_queue();
    }
  }

  void on_head() {
    if (!parser_->is_header_done()) return;
    if (auto response = site_.service.screen(parser_->request)) return answer_last(*response);
    if (parser_->request.header("expect") && !parser_->is_done()) send("HTTP/1.1 100 Continue\r\n\r\n");
    phase_ = Phase::body;
    body_start_ = Clock::now();
    on_body();
  }

  void on_body() {
    count_body(parser_->request.body.size());
    if (body_bytes_ > 0 && site_.body_bytes > site_.limits.bytes_in_all_bodies) {
      return refuse(429, fmt::format("requests of over {} MiB in all are in hand",
                                     site_.limits.bytes_in_all_bodies >> 20));
    }
    set_deadline(body_start_ + site_.limits.timeout +
                 std::chrono::seconds(body_bytes_ / least_bytes_per_second));
  }

  void count_body(size_t bytes) { site_.body_bytes += bytes - std::exchange(body_bytes_, bytes); }

  void refuse(int status, std::string message) {
    answer_last(site_.service.refusal(parser_->request, status, std::move(message)));
  }

  void answer_last(const Response& response) {
    phase_ = Phase::answering;
    keeps_alive_ = false;
    std::string().swap(parser_->request.body);
    count_body(0);
    send(head_of(response).append(body_of(response)));
  }

  /// Only a POST can take long, so the others go ahead.
  bool is_quick() const { return parser_->request.method != "POST"; }

  void join_queue() {
    phase_ = Phase::queued;
    timer_.expires_at(Clock::time_point::max());
    site_.queue.insert(is_quick() ? site_.queue.begin() : site_.queue.end(), this);
    start_handlers(site_);
  }

  static void start_handlers(Site& site) {
    while (!site.queue.empty() && (site.queue.front()->is_quick() || site.handlers < site.limits.handlers)) {
      const std::shared_ptr<Connection> next = site.queue.front()->shared_from_this();
      try {
        if (!next->start_handler()) return;
        site.queue.pop_front();
      } catch (const std::exception&) {
        next->close();
      }
    }
  }

  /// False if it must wait for another's thread to end.
  bool start_handler() {
    keeps_alive_ = parser_->keep_alive() && !parser_->is_http_1_0 && !site_.draining;
    try {
      handler_ = std::thread(os::with_deep_stack, [this] { handle(); });
      ++site_.handlers;
      phase_ = Phase::answering;
    } catch (const std::system_error& error) {
      if (site_.handlers > 0) return false;
      refuse(503, fmt::format("cannot start a thread for the request: {}", error.what()));
    }
    return true;
  }

  void handle() {
    try {
      site_.service.handle(parser_->request, *this);
      if (is_chunked_) send("0\r\n\r\n");
    } catch (const std::exception&) {
      handler_failed_ = true;
    }
    while (true) {
      try {
        return post(&Connection::on_handled);
      } catch (const std::bad_alloc&) {
        std::this_thread::sleep_for(pause_for_room);
      }
    }
  }

  void on_handled(ErrorCode, size_t) {
    handler_.join();
    --site_.handlers;
    start_handlers(site_);
    on_hang_up_ = nullptr;
    handler_failed_ || closed_ ? close() : flush({}, 0);
  }

  std::string_view body_of(const Response& response) const {
    return parser_->request.method == "HEAD" ? std::string_view() : response.body;
  }

  std::string head_of(const Response& response) const {
    return head_of(response,
                   response.status == 204 ? "" : fmt::format("Content-Length: {}\r\n", response.body.size()));
  }

  std::string head_of(const Response& response, std::string_view framing) const {
    const beast::string_view reason = obsolete_reason(beast::http::int_to_status(response.status));
    std::string head = fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}", response.status,
                                   std::string_view(reason), response.content_type, framing);
    if (!keeps_alive_) head += "Connection: close\r\n";
    for (const Headers& headers : {response.headers, site_.service.common_headers(parser_->request)}) {
      for (const auto& [name, value] : headers) head += fmt::format("{}: {}\r\n", name, value);
    }
    return head + "\r\n";
  }

  /// From any thread.
  void send(std::string_view bytes) {
    const std::lock_guard lock(mutex_);
    if (closed_) return;
    if (unsent_.empty()) post(&Connection::flush);
    unsent_ += bytes;
  }

  void flush(ErrorCode, size_t) {
    if (is_writing_ || closed_) return;
    if (sent_ == sending_.size()) {
      const std::lock_guard lock(mutex_);
      sending_ = std::exchange(unsent_, {});
      sent_ = 0;
      room_.notify_all();
    }
    if (!sending_.empty()) {
      is_writing_ = true;
      if (phase_ == Phase::answering) set_deadline(Clock::now() + site_.limits.timeout);
      socket_.async_write_some(asio::buffer(sending_) + sent_, then(&Connection::on_written));
    } else if (phase_ == Phase::answering) {
      timer_.expires_at(Clock::time_point::max());
      if (!handler_.joinable()) on_answered();
    }
  }

  void on_written(ErrorCode error, size_t count) {
    is_writing_ = false;
    sent_ += count;
    error ? close() : flush({}, 0);
  }

  void on_answered() {
    if (site_.draining) return close();
    if (keeps_alive_) return await_request();
    phase_ = Phase::lingering;
    ErrorCode ignored;
    ignored = socket_.shutdown(Socket::shutdown_send, ignored);
    set_deadline(Clock::now() + std::min(site_.limits.timeout, std::chrono::seconds(5)));
    read();
  }

  Site& site_;
  Socket socket_;
  Timer timer_;
  Phase phase_ = Phase::head;

  std::array<char, 16 << 10> buffer_;
  std::string input_;
  bool is_reading_ = false;
  Clock::time_point body_start_;
  size_t body_bytes_ = 0;  ///< This connection's part of the site's.

  std::string sending_;
  size_t sent_ = 0;
  bool is_writing_ = false;

  // These belong to the handler's thread while there is one.
  std::optional<RequestParser> parser_;
  bool keeps_alive_ = false;
  bool is_chunked_ = false;
  bool handler_failed_ = false;
  std::thread handler_;

  std::mutex mutex_;  ///< For what follows. The loop's thread alone sets `closed_`, so it reads it freely.
  std::condition_variable room_;
  std::string unsent_;
  std::function<void()> on_hang_up_;
  bool closed_ = false;
};

}  // namespace

Endpoint resolve(const std::string& host) {
  asio::io_context io;
  ErrorCode error;
  const auto found = asio::ip::basic_resolver<Tcp, Executor>(io.get_executor())
                         .resolve(without_brackets(host), "0", Tcp::resolver::numeric_service, error);
  if (error) fail("cannot find the address of '{}': {}", printable(host), error.message());
  // Clients that are given "localhost" nearly all try IPv4.
  const auto v4 = std::find_if(found.begin(), found.end(),
                               [](const Tcp::endpoint& each) { return each.address().is_v4(); });
  const asio::ip::address address = (v4 == found.end() ? found.begin() : v4)->endpoint().address();
  return {address.is_v4() ? address.to_string() : "[" + address.to_string() + "]", address.is_loopback()};
}

bool is_ip_address(std::string_view host) {
  ErrorCode error;
  asio::ip::make_address(without_brackets(host), error);
  return !error;
}

class Server::Loop {
 public:
  Loop(const Endpoint& endpoint, int port, const Limits& limits, Service& service) : site_{service, limits} {
    try {
      const auto address = asio::ip::make_address(without_brackets(endpoint.address));
      acceptor_ = {site_.io.get_executor(), Tcp::endpoint(address, static_cast<uint16_t>(port)),
                   os::needs_address_reuse()};
    } catch (const boost::system::system_error& error) {
      fail("cannot listen on {}:{}: {}", endpoint.address, port, error.code().message());
    }
    port_ = acceptor_.local_endpoint().port();
    site_.on_empty = [this] { stop_if_drained(); };
    thread_ = std::thread(&Loop::run, this);
  }

  ~Loop() {  // NOLINT(bugprone-exception-escape): a thread that cannot be joined cannot be left either.
    if (!thread_.joinable()) return;
    site_.post([this] { end(&Connection::close); });
    thread_.join();
  }

  int port() const { return port_; }

  void run_until_signal(const std::function<void()>& on_ready, std::function<void()> on_drain) {
    for (const int signal : os::stop_signals()) signals_.add(signal);
    on_drain_ = std::move(on_drain);
    site_.post([this] { await_signal(); });
    on_ready();
    thread_.join();
  }

 private:
  /// Memory that runs out costs at most the connection in hand.
  void run() {
    while (!site_.io.stopped()) {
      try {
        accept();
        site_.io.run();
      } catch (const std::bad_alloc&) {
        std::this_thread::sleep_for(pause_for_room);
      }
    }
  }

  void accept() {
    if (is_accepting_ || site_.draining) return;
    acceptor_.async_accept([this](ErrorCode error, Socket socket) {
      is_accepting_ = false;
      if (site_.draining) return;
      if (error) {  // Most likely out of descriptors, until a connection closes.
        pause_.expires_after(pause_for_room);
        return pause_.async_wait([this](ErrorCode) { accept(); });
      }
      const auto connection = std::make_shared<Connection>(site_, std::move(socket));
      site_.connections.insert(connection);
      connection->start();
      accept();
    });
    is_accepting_ = true;
  }

  void await_signal() {
    signals_.async_wait([this](ErrorCode, int) {
      if (site_.draining) return end(&Connection::close);
      on_drain_();
      await_signal();
      end(&Connection::drain);
    });
  }

  void end(void (Connection::*how)()) {
    site_.draining = true;
    acceptor_.close();
    for (const auto& connection : std::set(site_.connections)) std::invoke(how, *connection);
    stop_if_drained();
  }

  void stop_if_drained() {
    if (site_.draining && site_.connections.empty()) site_.io.stop();
  }

  Site site_;
  // With the acceptor closed and every socket too, a handler may still have to report back.
  asio::executor_work_guard<Executor> work_{site_.io.get_executor()};
  asio::basic_socket_acceptor<Tcp, Executor> acceptor_{site_.io.get_executor()};
  asio::basic_signal_set<Executor> signals_{site_.io.get_executor()};
  Timer pause_{site_.io.get_executor()};
  std::function<void()> on_drain_;
  bool is_accepting_ = false;
  int port_ = 0;
  std::thread thread_;
};

Server::Server(const Endpoint& endpoint, int port, const Limits& limits, Service& service)
    : loop_(std::make_unique<Loop>(endpoint, port, limits, service)) {}

Server::~Server() = default;

int Server::port() const { return loop_->port(); }

void Server::run_until_signal(const std::function<void()>& on_ready, std::function<void()> on_drain) {
  loop_->run_until_signal(on_ready, std::move(on_drain));
}

}  // namespace norma::http
