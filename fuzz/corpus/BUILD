exports_files(
    ["canary.txt"],
    visibility = ["//fuzz:__pkg__"],
)
