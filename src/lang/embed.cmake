# Writes the .fuse files under ROOT to OUTPUT, as the definition of embedded_files().
file(GLOB_RECURSE names RELATIVE ${ROOT} ${ROOT}/*.fuse)
set(entries "")
foreach(name IN LISTS names)
  file(READ ${ROOT}/${name} text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"lang/embedded_files.h\"
std::vector<fusible::EmbeddedFile> fusible::embedded_files() { return {\n${entries}}; }\n")
