#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "backends/gpu/tools.h"
#include "fusible/kernels.h"
#include "kernel/backend.h"

namespace fusible::gpu {

// CUDA and HIP agree on these.
inline constexpr unsigned non_blocking_stream = 1;
inline constexpr int relaxed_capture = 2;

class Driver;

/// A function of a driver that returns a status. A call throws `Error`, with the function's name, unless it is 0.
template <class... Parameters>
class DriverCall {
 public:
  DriverCall(const Driver& driver, const char* name);
  void operator()(Parameters... arguments) const;
  /// For clean-up, which cannot throw.
  void unchecked(Parameters... arguments) const { function_(arguments...); }

 private:
  const Driver* driver_;
  const char* name_;
  int (*function_)(Parameters...);
};

/// CUDA's driver API or HIP's runtime. They are loaded at run time, and share one set of calls, in which every handle
/// and device address is a `void*`.
class Driver {
 public:
  /// The calls that the two have under different names, with the same parameters.
  struct Calls {
    DriverCall<void**, std::size_t> allocate;
    DriverCall<void*> release;
    DriverCall<std::size_t*, std::size_t*> free_and_total_memory;
    DriverCall<void*, const void*, std::size_t> upload;
    DriverCall<void*, const void*, std::size_t> download;
    DriverCall<void*, const void*, std::size_t, void*> copy_on_stream;
    DriverCall<> synchronize;
    DriverCall<void**, const void*> load_module;
    DriverCall<void**, void*, const char*> find_function;
    DriverCall<void**, unsigned> create_stream;
    DriverCall<void*> destroy_stream;
    DriverCall<void*, int> begin_capture;
    DriverCall<void*, void**> end_capture;
    DriverCall<void*> destroy_graph;
    DriverCall<void**, void*, unsigned long long> instantiate;  // NOLINT(google-runtime-int): as declared
    DriverCall<void*, void*> replay;
    DriverCall<void*> destroy_replay;
    DriverCall<void**, unsigned> create_event;
    DriverCall<void*, void*> record_event;
    DriverCall<void*> await_event;
    DriverCall<float*, void*, void*> milliseconds_between;
    DriverCall<void*> destroy_event;
  };

  /// Makes a device the calling thread's for a while.
  class Using {
   public:
    Using(const Driver& driver, int device) : driver_(driver), previous_(driver.enter(device)) {}
    Using(const Using&) = delete;
    Using& operator=(const Using&) = delete;
    ~Using() {
      if (previous_ >= 0) driver_.leave(previous_);
    }

   private:
    const Driver& driver_;
    int previous_;
  };

  explicit Driver(SharedLibrary library) : library_(library) {}
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  [[nodiscard]] const SharedLibrary& library() const { return library_; }
  [[nodiscard]] virtual const Calls& calls() const = 0;
  [[nodiscard]] virtual std::string version() const = 0;
  [[nodiscard]] virtual std::string describe_status(int status) const = 0;
  [[nodiscard]] virtual int device_count() const = 0;
  /// All but the memory, which takes a context.
  [[nodiscard]] virtual DeviceInfo describe_device(int index) const = 0;
  [[nodiscard]] virtual bool can_run(const DeviceInfo& device, std::string_view target) const = 0;
  /// On the current device. With `overlap`, the kernel may start before the last one ends, and waits by itself.
  virtual void launch(void* function, const kernel::Launch& launch, bool overlap) const = 0;

  [[noreturn]] void fail(const char* call, int status) const;

 protected:
  /// Returns what `leave` needs, or -1 if the device was current already.
  [[nodiscard]] virtual int enter(int device) const = 0;
  virtual void leave(int previous) const noexcept = 0;

 private:
  SharedLibrary library_;
};

template <class... Parameters>
DriverCall<Parameters...>::DriverCall(const Driver& driver, const char* name)
    : driver_(&driver), name_(name), function_(driver.library().function<int(Parameters...)>(name)) {}

template <class... Parameters>
void DriverCall<Parameters...>::operator()(Parameters... arguments) const {
  if (const int status = function_(arguments...); status != 0) driver_->fail(name_, status);
}

/// Loads and starts a driver. Throws `Error`, saying why, if it is missing or finds no device.
using DriverLoader = const Driver& (*)();

/// The devices on which one target's binaries run, each opened when it is first asked for.
class Devices {
 public:
  Devices(DriverLoader driver, std::string target, bool overlap)
      : driver_(driver), target_(std::move(target)), overlap_(overlap) {}

  [[nodiscard]] const kernel::Device& operator[](int index) const;

 private:
  DriverLoader driver_;
  std::string target_;
  bool overlap_;
  mutable std::mutex mutex_;
  mutable std::map<int, std::unique_ptr<kernel::Device>> opened_;
};

/// ", with NAME=value" for each that is set, to explain why a driver sees no device.
std::string describe_variables(std::initializer_list<const char*> names);

/// For `kernel::Vendor`.
std::string first_arch(DriverLoader driver);
void survey_driver(DeviceSurvey& survey, const std::string& name, DriverLoader driver);
void survey_component(DeviceSurvey& survey, const std::string& name, const std::function<std::string()>& version);

}  // namespace fusible::gpu
