fusible_folder(match IN rewrite)
# The matcher is a chain of small continuations, which this inlines.
target_compile_options(folder_match PRIVATE $<$<CONFIG:Release>:-O3>)
