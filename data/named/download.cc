#include "data/named/download.h"

#include <array>
#include <memory>

#include <curl/curl.h>

#include "common/base/error.h"

namespace gradwire {
namespace {

struct DownloadBody {
  size_t max_bytes;
  std::string bytes;
};

size_t AppendToBody(char* data, size_t /*one*/, size_t count, void* target) {
  auto& body = *static_cast<DownloadBody*>(target);
  if (count > body.max_bytes - body.bytes.size()) return 0;  // ends it with CURLE_WRITE_ERROR
  body.bytes.append(data, count);
  return count;
}

}  // namespace

std::string Download(const std::string& url, const DownloadLimits& limits) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  DownloadBody body{limits.max_bytes};
  std::array<char, CURL_ERROR_SIZE> detail{};
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(
      started == CURLE_OK ? curl_easy_init() : nullptr, curl_easy_cleanup);
  if (!handle) throw JobError("libcurl could not start");

  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "gradwire/" GRADWIRE_VERSION);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 5L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, long{limits.stall_seconds});
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 100L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, long{limits.stall_seconds});
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, long{limits.total_seconds});
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, AppendToBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &body);

  const CURLcode result = curl_easy_perform(curl);
  if (result == CURLE_WRITE_ERROR) throw JobError("it is over {} bytes long", limits.max_bytes);
  if (result != CURLE_OK) {
    throw JobError("{}", detail[0] != '\0' ? detail.data() : curl_easy_strerror(result));
  }
  return std::move(body.bytes);
}

}  // namespace gradwire
