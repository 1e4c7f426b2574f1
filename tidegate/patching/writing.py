from tidegate.patching.folder import write_patches as write_patches
