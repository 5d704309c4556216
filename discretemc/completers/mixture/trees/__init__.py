"""The last pass over the gaps, with trees and donors."""
