find_package(Boost CONFIG REQUIRED COMPONENTS context)
fusible_folder(gpu IN kernels USES Boost::context Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(simulate.cpp PROPERTIES COMPILE_DEFINITIONS FUSIBLE_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
