"""Jobs on an Android phone, through adb and LiteRT's `benchmark_model`. docs/phones.md has the method."""
