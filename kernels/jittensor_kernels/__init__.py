"""The copy engine behind jittensor. It is private: nothing here is kept stable between releases.

It knows bytes, strides and addresses, and never a Tensor or a Layout.
"""
