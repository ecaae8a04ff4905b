add_subdirectory(run)
add_subdirectory(agent)
add_subdirectory(evidence)
