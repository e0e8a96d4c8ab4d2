"""The Gradio app: a model's answer to a photograph, and the audit of a table."""
