#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusible/graph.h"
#include "fusible/rewrite.h"

// Regions as kernels: compile, launch, time. Link `fusible::kernels`. Every failure is an `Error`.
namespace fusible {

// Targets and devices.

/// NVIDIA's, such as "sm_90", AMD's, such as "gfx942", and "cpu".
std::vector<std::string> all_targets();
/// Throws, listing the targets, if `name` is none of them.
void check_target(std::string_view name);
/// That of the first GPU, else "cpu". With no GPU driver installed it takes microseconds; with one, it starts the
/// driver.
std::string default_target();
/// Why that is "cpu", as a clause: "no GPU was found". Empty if it is a GPU's.
std::string why_no_gpu();
/// The target whose kernels a chip such as "sm_104" runs: its own, or that of its family. Empty if there is none.
std::string target_for(std::string_view arch);
/// Why this machine cannot make kernels for the target and load them, and what to install: it has no compiler, or its
/// driver is too old for the one that it has. Empty if it can. It needs no GPU.
std::string why_no_kernels(std::string_view target);

struct DeviceInfo {
  std::string vendor;  // "cpu", "nvidia" or "amd"
  int index = 0;       // among the vendor's visible devices
  std::string name;
  std::string arch;
  std::string target;  // whose kernels it runs; empty if there is none
  int wave_size = 0;
  int processors = 0;
  std::int64_t shared_bytes = 0;  // the most for one block
  std::int64_t cache_bytes = 0;   // of the last level
  std::int64_t total_bytes = 0;
  std::int64_t free_bytes = 0;
  double peak_bytes_per_second = 0;  // of its memory; 0 if that is not known
};

/// A driver or a compiler.
struct Component {
  std::string name;
  std::string version;  // empty if it is missing
  std::string problem;  // why it is missing, or finds no device
};

struct DeviceSurvey {
  std::vector<DeviceInfo> devices;
  std::vector<Component> components;
  std::string default_target;
};

DeviceSurvey survey_devices();
std::string to_json(const DeviceSurvey& survey);

// One kernel.

/// When a region with a large matmul or attention is taken.
enum class Cores : std::uint8_t {
  faster,  // where its kernel should beat the vendor's, with the epilogue run apart
  always,
};

struct KernelOptions {
  std::string target = "cpu";
  bool simulate = false;  // run a GPU target's source on the CPU
  bool exact = false;     // `--numerics exact`: no approximations, and every node rounds
  /// Device source or bitcode to link in, for an edited source to call.
  std::vector<std::filesystem::path> link;
  /// A folder from `write_kernels`, whose binaries, edited or not, stand in for the generated ones. For one
  /// `Kernel` it may also be the `NAME.json` of one of them.
  std::filesystem::path kernels_from;
  /// Told of each kernel of a graph as it becomes ready, by one thread at a time.
  std::function<void(std::size_t done, std::size_t total, std::string_view name)> progress;
  Cores cores = Cores::faster;
  /// Times the candidate schedules of each kernel on device 0. The cache keeps the winners for later compilations.
  bool tune = false;
  /// The sizes that the first launch is likely to have. Their variant is compiled at once, and tuned at them.
  SizeValues expected_sizes;
  /// For one `Kernel`: the names of the inputs that were only just written. They are cached, so none is prefetched.
  std::vector<std::string> fresh_inputs;
};

/// For `RewriteOptions::check_region`: declines what the target has no kernel for. It compiles nothing.
RegionCheck region_check(const KernelOptions& options);

/// A tensor in the device's memory.
struct TensorView {
  void* data = nullptr;
  DType dtype = DType::unknown;
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> strides;  // in elements; empty if dense and row-major
};

/// Where a launch goes. The CPU has one device and no streams, and is done when the launch returns.
struct Queue {
  int device = 0;
  void* stream = nullptr;  // a `CUstream` or `hipStream_t`
};

/// A compiled region. Copies share it, and any number of threads may use it at once.
class Kernel {
 public:
  /// A kernel fitted to the shapes and strides of some inputs. It can be kept, and launched on any that have the same.
  class Call {
   public:
    /// Dense and row-major.
    struct Output {
      DType dtype = DType::unknown;
      std::vector<std::int64_t> shape;
    };

    [[nodiscard]] const std::vector<Output>& outputs() const;
    [[nodiscard]] std::size_t scratch_bytes() const;  // mostly 0
    /// The input that a `scatter` turns into this output. Give both one address, and only the updates are written.
    [[nodiscard]] std::optional<std::size_t> in_place_of(std::size_t output) const;

    /// Takes the addresses of the graph's inputs and then of its outputs, and scratch memory aligned to 64 bytes.
    /// No output may overlap another tensor, except as `in_place_of` allows.
    /// The first launch on a device loads the code, and the first at a misaligned address compiles a variant.
    /// After those a launch neither allocates nor waits, so a stream that is being captured can take it.
    void launch(std::span<void* const> tensors, void* scratch = nullptr, Queue queue = {}) const;

   private:
    friend class Kernel;
    struct State;
    std::shared_ptr<const State> state_;
  };

  /// Compiles a graph of primitives, such as one from `region_graph`, or finds it in the cache. It needs no GPU.
  /// Where a good schedule depends on a symbolic size, such as the length of a row, compiling waits for `bind`.
  explicit Kernel(const Graph& region, const KernelOptions& options = {});

  [[nodiscard]] const std::string& name() const;  // the graph's, and a hash of the region

  /// Checks types, shapes and facts, and throws naming the input that is wrong. Inputs are read in place: strides
  /// other than the graph's compile a variant, and so does such a size in a new range. `sizes` gives the symbols that
  /// no input's shape settles.
  [[nodiscard]] Call bind(std::span<const TensorView> inputs, const SizeValues& sizes = {}) const;

  /// Copies the inputs to device 0, launches, and copies the outputs back.
  [[nodiscard]] std::vector<Tensor> run(std::span<const Tensor> inputs, const SizeValues& sizes = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

struct LaunchEvent {
  std::string_view kernel;
  std::string_view target;
  std::int64_t blocks = 0;
  int threads = 0;
  Queue queue;
};

/// Run on the launching thread. On a GPU, `after` runs once the launch is queued.
struct LaunchHooks {
  std::function<void(const LaunchEvent&)> before;
  std::function<void(const LaunchEvent&)> after;
};

/// For the whole process. `{}` removes them.
void set_launch_hooks(LaunchHooks hooks);

// Whole graphs. Equal regions compile once, and different ones in parallel.

/// Runs a rewritten graph from host tensors: its regions as kernels, and the rest by the evaluator.
class Executor {
 public:
  /// Throws at once if the target's device is absent.
  explicit Executor(Graph graph, const KernelOptions& options = {});

  [[nodiscard]] std::size_t kernel_count() const;  // distinct ones
  [[nodiscard]] std::vector<Tensor> run(std::span<const Tensor> inputs, const SizeValues& sizes = {}) const;
  /// One of the graph's regions alone, on its node's operands.
  [[nodiscard]] std::vector<Tensor> run_region(NodeId region, std::span<const Tensor> inputs,
                                               const SizeValues& sizes) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

struct KernelSummary {
  std::string name;
  std::string target;
  std::size_t uses = 1;  // regions of the graph
  std::size_t launches = 1;
  int threads = 0;  // these are the most of any launch
  int registers = 0;
  std::int64_t shared_bytes = 0;
  std::int64_t spilled_bytes = 0;
  double seconds = 0;  // spent compiling
  bool cached = false;
};

/// When a folder gets a copy of the graph's weights.
enum class Weights : std::uint8_t {
  if_small,  // at most 1 GiB in all
  always,
  never,
};

struct FolderOptions {
  std::string name;  // of the graph's file, which replaces that of the same name; by default the graph's own
  /// What the graph was rewritten from. `MODEL --kernels` then knows it again, and needs none of the rules.
  const Graph* model = nullptr;
  Weights weights = Weights::if_small;
};

/// Writes every stage of each kernel into `folder`, with its metadata and, for a GPU, a C header and launcher; and the
/// graph itself, with its weights.
std::vector<KernelSummary> write_kernels(const Graph& graph, const KernelOptions& options,
                                         const std::filesystem::path& folder, const FolderOptions& folder_options = {});

/// `Executor(loaded.graph, loaded.options)` runs it with the folder's kernels.
struct KernelFolder {
  Graph graph;  // its weights are read when they are needed
  KernelOptions options;
};

/// Takes a folder from `write_kernels` or, if that has several, one of its `.fusible_graph` files. It needs no rules.
KernelFolder load_kernel_folder(const std::filesystem::path& path);
/// Whether the path is of a kind that `load_kernel_folder` takes.
bool is_kernel_folder(const std::filesystem::path& path);

/// Whether the extension is that of a stage that `resume_kernel` takes: `.cu`, `.ptx`, `.hip`, `.s` or `.ll`.
bool is_stage_file(const std::filesystem::path& file);

struct ResumeOptions {
  std::string target;  // by default the one in the metadata beside the file
  std::vector<std::filesystem::path> link;
  std::filesystem::path folder;  // by default the file's own
};

/// Makes the stages after `file`, such as one from `write_kernels` that the user edited.
KernelSummary resume_kernel(const std::filesystem::path& file, const ResumeOptions& options = {});

struct LaunchExplanation {
  std::string schedule;                   // of each loop nest
  std::vector<std::string> materialised;  // what it stores for a later launch, and why
  std::int64_t blocks = 0;
  int threads = 0;
  std::int64_t bytes = 0;   // that it moves
  double microseconds = 0;  // by the cost model; 0 for a product that it has no figure for
};

struct KernelExplanation {
  std::string name;
  std::size_t uses = 1;
  std::int64_t bytes = 0;        // of inputs and outputs
  double copy_microseconds = 0;  // of a copy that moves as many bytes, by the cost model
  std::vector<LaunchExplanation> launches;
};

struct KernelsExplanation {
  std::string target;
  SizeValues sizes;
  std::vector<KernelExplanation> kernels;
};

/// Which of a region's variants is meant.
enum class Serving : std::uint8_t {
  given_sizes,  // the one that a launch at the sizes compiles
  any_sizes,    // the one that `write_kernels` writes
};

/// How each kernel would run. It compiles nothing and needs no GPU. Sizes are chosen as `bench_kernels` does.
KernelsExplanation explain_kernels(const Graph& graph, const KernelOptions& options, const SizeValues& sizes = {},
                                   Serving serving = Serving::given_sizes);
std::string to_json(const KernelsExplanation& explanation);

struct KernelTiming {
  std::string name;
  std::size_t uses = 1;
  std::int64_t bytes = 0;  // of inputs and outputs
  double microseconds = 0;
  double copy_microseconds = 0;  // of a copy that moves as many bytes, timed in turn with the kernel
  std::vector<LaunchExplanation> launches;
};

struct Benchmark {
  DeviceInfo device;
  SizeValues sizes;
  std::vector<KernelTiming> kernels;
};

/// Times each kernel on random data, over more of it than the device's cache holds. A symbol takes its value from
/// `sizes`, or from the graph's facts if they fix it; any other is given one, which the result states.
Benchmark bench_kernels(const Graph& graph, const KernelOptions& options, const SizeValues& sizes = {});
std::string to_json(const Benchmark& benchmark);

// The cache, which is in `FUSIBLE_CACHE_DIR`, else under the XDG cache folder.

struct CacheSummary {
  std::filesystem::path folder;
  std::size_t entries = 0;
  std::uintmax_t bytes = 0;
  std::uintmax_t limit_bytes = 0;  // from `FUSIBLE_CACHE_MB`
};

CacheSummary cache_summary();
/// Removes the entries and nothing else, and returns what there was.
CacheSummary clear_cache();

/// Since the process began.
struct CompileCounts {
  std::size_t compiled = 0;
  std::size_t cached = 0;
};

CompileCounts compile_counts();

}  // namespace fusible
