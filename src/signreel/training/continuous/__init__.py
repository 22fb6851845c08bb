"""Recognise sequences of signs with VAC (Min et al., ICCV 2021) and the additions of Jang et al. (BMVC 2022)."""
