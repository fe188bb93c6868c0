"""What public functions share: their decorator, arguments, trees and generators."""
