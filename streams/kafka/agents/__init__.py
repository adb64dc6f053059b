"""The Faust side: the catalog agent and the fine-tuning timer."""
