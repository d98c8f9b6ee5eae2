"""Every `convlab.views.<name>`, in a file for each subject."""
