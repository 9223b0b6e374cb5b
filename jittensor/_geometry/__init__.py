"""Shapes, strides and layouts. Nothing here touches memory."""
