# Records the files and packages that a plug-in depends on. driver.R sources this into its own environment.

startup_libraries <- .libPaths()
# Under a prefix such as a conda environment, R.home() is PREFIX/lib/R.
prefix_directories <- file.path(sub("/lib(64)?/R$", "", R.home()), c("bin", "etc", "lib", "lib64", "share"))
system_directories <- c(session_directory, R.home(), R.home("share"), prefix_directories)
system_directories <- paste0(normalizePath(system_directories, "/", mustWork = FALSE), "/")

# Return whether `path` belongs to R or to an installed package, which a library may hold as a link.
is_installed <- function(path) {
  path <- normalizePath(path, "/", mustWork = FALSE)
  if (any(startsWith(paste0(path, "/"), system_directories)) || path %in% .libPaths()) return(TRUE)
  while (!file.exists(file.path(path, "Meta", "package.rds"))) {
    if (dirname(path) == path) return(FALSE)
    path <- dirname(path)
  }
  TRUE
}

# Add `paths`, which are opened in `mode`, to `opened_paths` as absolute paths.
# Links stay unresolved, since one may be pointed elsewhere later.
record_paths <- function(paths, mode = "r") {
  if (!is.character(paths)) return()
  paths <- path.expand(Filter(Negate(is_installed), paths[nzchar(paths) & !is.na(paths)]))
  is_relative <- !grepl("^([A-Za-z]:)?[/\\\\]", paths)
  paths[is_relative] <- file.path(getwd(), paths[is_relative])
  kind <- if (grepl("^[wa]", mode)) "written" else "read"
  opened_paths[[kind]] <<- union(opened_paths[[kind]], paths)
}

# Replace the function `name` of the base package with `replacement`.
replace_base_function <- function(name, replacement) {
  unlockBinding(name, baseenv())
  assign(name, replacement, baseenv())
  lockBinding(name, baseenv())
}

# Make the base function `name` first call record_paths, with the expressions in `...` as arguments.
track_function <- function(name, ...) {
  tracked <- get(name, baseenv())
  body(tracked) <- call("{", as.call(list(record_paths, ...)), body(tracked))
  replace_base_function(name, tracked)
}

# source, readRDS, load and read.csv all call one of these.
for (name in c("file", "gzfile", "bzfile", "xzfile")) track_function(name, quote(description), quote(open))
# Packages that read with compiled code first pass the path to one of these.
track_function("file.info", quote(c(...)))
for (name in c("list.files", "dir")) track_function(name, quote(path))
track_function("dyn.load", quote(x))

# Return the build identifiers, by name, of R and of the packages in `directories`. A package's is its version and
# its Built field, which tells apart two installations of one version. If a new R session would not find the
# package, a tab and its directory follow.
get_builds <- function(directories) {
  builds <- list(R = as.character(getRversion()))
  for (directory in rev(directories[file.exists(file.path(directories, "Meta", "package.rds"))])) {
    fields <- readRDS(file.path(directory, "Meta", "package.rds"))$DESCRIPTION
    if (fields["Priority"] %in% "base") next
    candidates <- Filter(dir.exists, file.path(startup_libraries, fields[["Package"]]))
    is_default <- normalizePath(directory) %in% normalizePath(utils::head(candidates, 1))
    build <- c(paste(fields["Version"], fields["Built"]), if (!is_default) directory)
    builds[[fields[["Package"]]]] <- paste(build, collapse = "\t")
  }
  builds
}

# Return the build identifiers of R and of the loaded `packages`.
get_loaded_builds <- function(packages) get_builds(vapply(setdiff(packages, "base"), getNamespaceInfo, "", "path"))

# Return the build identifiers of R and of all installed packages.
list_installed_packages <- function() get_builds(unlist(lapply(.libPaths(), list.files, full.names = TRUE)))

# Return the packages that the function `name` uses, itself or through the user's other functions, without
# testing that they are installed.
find_required_packages <- function(name) {
  visited <- used <- optional <- character()
  visit_code <- function(code) {
    if (is.name(code) && nzchar(code) && !as.character(code) %in% visited) {
      visited <<- c(visited, as.character(code))
      definition <- get0(as.character(code), globalenv(), "function", inherits = FALSE)
      if (!is.null(definition)) lapply(c(formals(definition), body(definition)), visit_code)
    } else if (is.call(code)) {
      callee <- if (is.name(code[[1]]) && length(code) > 1) as.character(code[[1]]) else ""
      if (callee %in% c("::", ":::", "library") && length(code[[2]]) == 1 && is.null(code$character.only)) {
        used <<- c(used, as.character(code[[2]]))
      }
      if (callee %in% c("require", "requireNamespace")) optional <<- c(optional, as.character(code[[2]]))
      lapply(code, visit_code)
    }
  }
  visit_code(as.name(name))
  setdiff(used, optional)
}

# Return what identifies the function `name` of the parsed file `code`: the entries of find_reachable_code,
# the text of the `whole_file`, and the build identifiers of the loaded `packages`.
describe_dependencies <- function(code, name) {
  # Keys of format 2 hashed this text. Parsing each statement again drops its source references.
  deparse_exactly <- function(statement) deparse(str2lang(deparse_code(statement)), control = "exact")
  whole_file <- tryCatch(paste(unlist(lapply(code, deparse_exactly)), collapse = "\n"), error = conditionMessage)
  reachable <- find_reachable_code(as.list(code), name, opened_paths$read)
  c(reachable, list(whole_file = whole_file, packages = get_loaded_builds(loadedNamespaces())))
}
