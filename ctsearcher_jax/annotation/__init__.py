"""Sentences for the fixations on photographs, written by a vision-language model on this machine."""
